use std::{env, error::Error, fmt::Write, fs, path::Path};

const PINS: &str = "../../versions.env";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PINS}");
    let mut constants = String::new();
    for pin in dotenvy::from_path_iter(PINS)? {
        let (name, version) = pin?;
        writeln!(constants, "pub const {name}: &str = {version:?};")?;
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("pins.rs"), constants)?;
    Ok(())
}
