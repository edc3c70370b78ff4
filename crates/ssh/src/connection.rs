use std::{
    net::IpAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use backon::{ExponentialBuilder, Retryable};
use keelson_model::job::{Login, host_and_port};
use keelson_worker::{LoginRefused, Unreachable};
use russh::{
    Channel, ChannelOpenFailure,
    client::{self, Handle, Msg},
    keys::{PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate, decode_secret_key},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::Semaphore,
    time::{Instant, error::Elapsed, timeout},
};

const DIAL_DEADLINE: Duration = Duration::from_secs(5);
const LOGIN_DEADLINE: Duration = Duration::from_secs(20);
/// sshd opens no channel until PAM has set the session up, which takes a busy host many seconds after the login.
const CHANNEL_DEADLINE: Duration = Duration::from_secs(20);
const PING_DEADLINE: Duration = Duration::from_secs(2);
const KEEPALIVE: Duration = Duration::from_secs(10);
/// A line of a host's output is cut here, so that no host can fill the worker's memory.
const LONGEST_LINE: usize = 1 << 16;

/// By default sshd drops connections once ten are waiting to log in.
static JUMP_LOGINS: Semaphore = Semaphore::const_new(8);

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// An SSH connection to a host whose key has been checked.
#[derive(Clone)]
pub struct Host {
    session: Arc<Handle<Pin>>,
    is_root: bool,
    pub(crate) logged_in_at: Instant,
    /// The key that the host showed, in OpenSSH form.
    pub key: String,
    /// The address that was dialled, unless a jump host looked it up.
    pub address: Option<IpAddr>,
    pub jump: Option<Box<Host>>,
}

struct Pin {
    expected: Option<PublicKey>,
    shown: Arc<OnceLock<PublicKey>>,
}

impl client::Handler for Pin {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let shown = self.shown.get_or_init(|| shown.public_key());
        Ok(self.expected.as_ref().is_none_or(|expected| expected.key_data() == shown.key_data()))
    }
}

impl Host {
    pub async fn connect(login: &Login) -> Result<Self> {
        Self::connect_within(login, Duration::ZERO).await
    }

    /// Keeps dialling until `retry_for` has passed, since the machine may still be booting.
    pub async fn connect_within(login: &Login, retry_for: Duration) -> Result<Self> {
        let Some(jump) = &login.jump else { return Self::connect_directly(login, retry_for).await };
        let turn = JUMP_LOGINS.acquire().await?;
        let jump = Self::connect_directly(jump, Duration::ZERO).await.context("jump host")?;
        drop(turn);
        let place = host_and_port(&login.address, login.port);
        let channel =
            with_retries(retry_for, async || jump.dial(&login.address, login.port).await).await.map_err(|error| {
                let failure = format!("the jump host cannot reach {place} ({error})");
                match error.downcast_ref() {
                    Some(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)) | None => {
                        Unreachable(login.node.clone(), format!("{failure}; check that the host is up")).into()
                    }
                    Some(russh::Error::ChannelOpenFailure(_)) => {
                        anyhow!("{failure}; check that the jump host has AllowTcpForwarding")
                    }
                    Some(_) => anyhow!("{failure}; check the connection to the jump host"),
                }
            })?;
        let host = Self::log_in_within_deadline(channel.into_stream(), login).await?;
        Ok(Self { address: login.address.parse().ok(), jump: Some(Box::new(jump)), ..host })
    }

    async fn connect_directly(login: &Login, retry_for: Duration) -> Result<Self> {
        let place = host_and_port(&login.address, login.port);
        let dial =
            async || anyhow::Ok(timeout(DIAL_DEADLINE, TcpStream::connect((&*login.address, login.port))).await??);
        let stream = with_retries(retry_for, dial).await.map_err(|error| {
            let remedy = "check that the host is up and that its SSH port is open";
            Unreachable(login.node.clone(), format!("cannot reach {place} ({error}); {remedy}"))
        })?;
        stream.set_nodelay(true)?;
        let address = Some(stream.peer_addr()?.ip().to_canonical());
        Ok(Self { address, ..Self::log_in_within_deadline(stream, login).await? })
    }

    async fn log_in_within_deadline(stream: impl Stream, login: &Login) -> Result<Self> {
        let shown = Arc::new(OnceLock::new());
        let session = match timeout(LOGIN_DEADLINE, Self::log_in(stream, login, &shown)).await {
            Ok(session) => session,
            // The kernel of a machine that hangs still accepts connections.
            Err(_) if shown.get().is_none() => {
                let cause = "its port is open and sshd says nothing; restart the host".to_owned();
                Err(Unreachable(login.node.clone(), cause).into())
            }
            Err(elapsed) => Err(elapsed.into()),
        };
        session.with_context(|| {
            format!("cannot log in to {} as {}", host_and_port(&login.address, login.port), login.username)
        })
    }

    /// Connects to the first of `logins` that answers.
    pub async fn connect_to_any(logins: &[Login]) -> Result<Self> {
        let mut failure = anyhow!("there is none");
        for login in logins {
            match Self::connect(login).await {
                Ok(host) => return Ok(host),
                Err(error) => failure = error.context(login.node.clone()),
            }
        }
        Err(failure.context("no control node answers"))
    }

    async fn log_in(stream: impl Stream, login: &Login, shown: &Arc<OnceLock<PublicKey>>) -> Result<Self> {
        let keys = [&login.private_key].into_iter().chain(&login.fallback_key);
        let keys = keys.map(|key| decode_secret_key(key.expose(), None)).collect::<Result<Vec<_>, _>>().map_err(|_| {
            anyhow!(
                "the private key cannot be read; put an RSA, ECDSA or Ed25519 key without a passphrase in the Secret"
            )
        })?;
        let expected = login.host_key.as_deref().map(PublicKey::from_openssh).transpose()?;
        let mut config = client::Config { keepalive_interval: Some(KEEPALIVE), keepalive_max: 3, ..Default::default() };
        if let Some(expected) = &expected {
            // A host that gains a key of another kind must still show the pinned one.
            let is_pinned_kind = |kind: &russh::keys::Algorithm| {
                *kind == expected.algorithm() || (kind.clone().is_rsa() && expected.algorithm().is_rsa())
            };
            config.preferred.key.to_mut().sort_by_key(|kind| !is_pinned_kind(kind));
        }
        let connected =
            client::connect_stream(Arc::new(config), stream, Pin { expected, shown: Arc::clone(shown) }).await;
        let mut session = match connected {
            Err(russh::Error::UnknownKey) => bail!(
                "its host key is not the one pinned or given; if you changed the key, set hostKey in the manifest, and if you reinstalled the machine, remove it and add it again"
            ),
            connected => connected?,
        };
        let mut is_accepted = false;
        for key in keys {
            let hash = if key.algorithm().is_rsa() { session.best_supported_rsa_hash().await?.flatten() } else { None };
            let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
            is_accepted = session.authenticate_publickey(&login.username, key).await?.success();
            if is_accepted {
                break;
            }
        }
        let refusal = "the host refused the key; add its public half to that user's authorized_keys";
        ensure!(is_accepted, LoginRefused(refusal.to_owned()));
        let key = shown.get().context("the host showed no key")?.to_openssh()?;
        Ok(Self {
            session: Arc::new(session),
            is_root: login.username == "root",
            logged_in_at: Instant::now(),
            key,
            address: None,
            jump: None,
        })
    }

    pub(crate) async fn answers(&self) -> bool {
        // A ping also returns when the connection ends.
        matches!(timeout(PING_DEADLINE, self.session.send_ping()).await, Ok(Ok(()))) && !self.session.is_closed()
    }

    /// Starts a command as root.
    pub(crate) async fn start(&self, command: &str) -> Result<Channel<Msg>> {
        let channel = self.session.channel_open_session().await?;
        channel.exec(true, if self.is_root { command.to_owned() } else { format!("sudo -n {command}") }).await?;
        Ok(channel)
    }

    /// Runs a script as root and gives each line that it prints to `on_line`. Returns its exit status.
    ///
    /// The script goes in on standard input, so the secrets in it appear in no process list.
    pub(crate) async fn run_script(&self, script: &str, mut on_line: impl FnMut(&str)) -> Result<u32> {
        let mut line = Vec::new();
        // Bash reads a script from a pipe with a system call for each byte, but a given number of bytes at once.
        // If the connection is cut before the last of them, nothing runs.
        let reader = format!(r#"LC_ALL=C; IFS= read -rN {} script && eval "$script""#, script.len());
        let command = ["eval", &reader];
        let running = self.run_command(&command, script.as_bytes(), |output| {
            for &byte in output {
                if byte == b'\n' {
                    on_line(&String::from_utf8_lossy(&std::mem::take(&mut line)));
                } else if line.len() < LONGEST_LINE {
                    line.push(byte);
                }
            }
            Ok(())
        });
        let exit = running.await?;
        on_line(&String::from_utf8_lossy(&line));
        Ok(exit.status)
    }

    pub(crate) async fn dial_loopback(&self, port: u16) -> Result<Channel<Msg>> {
        self.dial("127.0.0.1", port)
            .await
            .map_err(|error| anyhow!("cannot reach port {port} through SSH: {}", explain_forwarding(&error)))
    }

    async fn dial(&self, address: &str, port: u16) -> Result<Channel<Msg>> {
        Ok(timeout(CHANNEL_DEADLINE, self.session.channel_open_direct_tcpip(address, port.into(), "127.0.0.1", 0))
            .await??)
    }
}

/// The cause and remedy of a failure of `Host::dial` to the host's own loopback.
fn explain_forwarding(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(russh::Error::ChannelOpenFailure(ChannelOpenFailure::AdministrativelyProhibited)) => {
            "sshd forbids it; set AllowTcpForwarding there".to_owned()
        }
        Some(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)) => {
            "nothing on the host listens there; see `systemctl --failed` on it".to_owned()
        }
        _ if error.is::<Elapsed>() => format!(
            "sshd gave no answer within {} s; check the host's load and the network to it",
            CHANNEL_DEADLINE.as_secs()
        ),
        _ => format!("the connection failed ({error}); check that the host is up"),
    }
}

async fn with_retries<T, F: Future<Output = Result<T>>>(retry_for: Duration, attempt: impl FnMut() -> F) -> Result<T> {
    let pauses =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_factor(1.05).without_max_times();
    let started = Instant::now();
    attempt.retry(pauses).when(|_| started.elapsed() < retry_for).await
}
