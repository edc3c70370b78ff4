//! etcd's snapshots in the bucket: gzipped, in parts that are each encrypted, so that memory stays bounded.

mod cipher;
mod folder;
mod unpacker;

pub use cipher::Cipher;
pub use folder::{Contents, Folder, PART_BYTES, Part};
pub use unpacker::Unpacker;
