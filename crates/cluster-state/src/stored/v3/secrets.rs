//! What the manager seals, and its other parts of a manifest's record. They are the same in every format so far.

use keelson_model::{
    bundle::SourceLogin,
    consent::Consents,
    job::{Authorities, Identity, KeyPair},
    state::Credential,
};

use crate::stored_structs;

stored_structs! {
    Authorities {
        "kubernetes": kubernetes, "front_proxy": front_proxy, "etcd": etcd, "service_account": service_account,
    }
    Identity { "certificate": certificate, "key": key }
    KeyPair { "public": public, "private": private }
    Credential { "secret_ref": secret_ref, "keys": keys }
    SourceLogin { "username": username, "token": token }
    Consents { "valid": valid, "void": void }
}
