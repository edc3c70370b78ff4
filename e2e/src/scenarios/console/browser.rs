//! Debian's Chromium in a container, driven over WebDriver.

use std::{net::TcpListener, path::PathBuf};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use keelson_local_stack::{Cache, images};
use keelson_testbed::Container;
use kube::{Client, Config};
use serde_json::{Value, json};

use crate::checks::{contains, eventually};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    driver: Client,
    session: String,
    screenshots: PathBuf,
    _container: Container,
}

impl Browser {
    pub async fn start() -> Result<Self> {
        let (image, port) =
            (images::browser(&Cache::of_user()?).await?, TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
        // The console listens on this machine's loopback alone.
        let container = Container::run(["--network=host", &image, "chromedriver", &format!("--port={port}")]).await?;
        let driver = Client::try_from(Config::new(format!("http://127.0.0.1:{port}").parse()?))?;
        let screenshots = std::env::temp_dir().join("keelson-console");
        std::fs::create_dir_all(&screenshots)?;
        let mut browser = Self { driver, session: String::new(), screenshots, _container: container };
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--hide-scrollbars",
            "--window-size=1400,1100",
            // No name resolves, so it can reach nothing but the console.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--no-proxy-server",
            "--disable-component-update",
        ];
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}}}});
        let session = eventually("Chromium starts", async || browser.post("", wanted.clone()).await).await?;
        browser.session = format!("/{}", session["sessionId"].as_str().context("there is no session")?);
        Ok(browser)
    }

    async fn post(&self, command: &str, body: Value) -> Result<Value> {
        let request =
            http::Request::post(format!("/session{}{command}", self.session)).body(body.to_string().into_bytes())?;
        Ok(self.driver.request::<Value>(request).await.with_context(|| format!("WebDriver's {command}"))?["value"]
            .take())
    }

    async fn devtools(&self, command: &str, parameters: Value) -> Result<Value> {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters})).await
    }

    pub async fn open(&self, url: &str) -> Result<()> {
        self.post("/url", json!({"url": url})).await.map(drop)
    }

    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// Waits until the elements that the selector finds have these words. It does not load the page again.
    pub async fn shows(&self, selector: &str, words: &[&str]) -> Result<()> {
        let text =
            format!("[...document.querySelectorAll({})].map((one) => one.innerText).join('\\n')", json!(selector));
        eventually(&format!("{selector} shows {words:?}"), async || {
            contains(self.evaluate(&text).await?.as_str().unwrap_or_default(), words)
        })
        .await
    }

    pub async fn press(&self, keys: &str) -> Result<()> {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)}]}),
        )
        .await
        .map(drop)
    }

    pub async fn set_scheme(&self, scheme: &str) -> Result<()> {
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        )
        .await
        .map(drop)
    }

    pub async fn save_screenshot(&self, name: &str) -> Result<()> {
        let (shot, path) =
            (self.devtools("Page.captureScreenshot", json!({})).await?, self.screenshots.join(format!("{name}.png")));
        std::fs::write(&path, BASE64_STANDARD.decode(shot["data"].as_str().unwrap_or_default())?)?;
        eprintln!("      {}", path.display());
        Ok(())
    }

    /// A script's error, a load that failed and a breach of the content security policy are all logged.
    pub async fn check_log(&self) -> Result<()> {
        let log = self.post("/se/log", json!({"type": "browser"})).await?;
        ensure!(log == json!([]), "the browser has logged {log:#}");
        Ok(())
    }
}
