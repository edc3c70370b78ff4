//! Creates MongoDB's user.
//!
//! A new server accepts its first user only over its own loopback, and conda-forge's package has no
//! client. So the one command is sent from inside the container, in MongoDB's wire format.

use anyhow::{Context, Result, bail};
use bson::{Document, doc};
use secrecy::ExposeSecret;

use crate::{Login, docker};

const OP_MSG: u32 = 2013;
const UNAUTHORIZED: i32 = 13;
/// Length, request id, id answered, operation and flags, then the kind of the one section.
const HEADER_BYTES: usize = 5 * 4 + 1;

/// Prints the reply, less the four bytes that give its length.
const EXCHANGE: &str = r#"set -e
exec 3<>/dev/tcp/127.0.0.1/27017
cat >&3
length=$(head -c 4 <&3 | od -An -tu4)
head -c $((length - 4)) <&3"#;

/// Fails until the server listens.
pub async fn ensure_user(container: &str, login: &Login) -> Result<()> {
    let command = doc! {
        "createUser": login.user,
        "pwd": login.password.expose_secret(),
        "roles": ["readWriteAnyDatabase"],
        "$db": "admin",
    };
    let exchange = docker::command(["exec", "--interactive", container, "bash", "-c", EXCHANGE]);
    let reply = exchange.input(message(&command)?).bytes().await?;
    let reply = Document::from_reader(reply.get(HEADER_BYTES - 4..).context("MongoDB's reply is cut short")?)?;
    match reply.get_i32("code") {
        // Once the user exists, the server asks even its loopback for a password.
        Err(_) | Ok(UNAUTHORIZED) => Ok(()),
        Ok(_) => bail!("MongoDB refuses to create the user {}: {reply}", login.user),
    }
}

fn message(command: &Document) -> Result<Vec<u8>> {
    let body = command.to_vec()?;
    let header = [u32::try_from(HEADER_BYTES + body.len())?, 1, 0, OP_MSG, 0];
    Ok(header.into_iter().flat_map(u32::to_le_bytes).chain([0]).chain(body).collect())
}
