//! Takes etcd's snapshots from a control node to the bucket, and back.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use keelson_bucket::Bucket;
use keelson_etcd_snapshots::{Cipher, Folder, PART_BYTES, Part};
use keelson_model::{
    Secret,
    job::{Login, Target},
    report::Finding,
    snapshot::Snapshot,
    work::Subject,
};
use keelson_ssh::{CONFIRM_OWNER, Host, Procedure, action};
use keelson_worker::Task;

pub const RESTORE_FOLDER: &str = "/var/lib/keelson/restore";
const SAVE_FOLDER: &str = "/var/lib/keelson/snapshots";
/// More revisions than a cluster makes in a second.
const REVISIONS_PER_SECOND: i64 = 10_000;

pub struct SnapshotStore<'a> {
    task: &'a Task,
    bucket: &'a Bucket,
    folder: Folder<'a>,
    cipher: Cipher,
}

impl<'a> SnapshotStore<'a> {
    pub fn new(task: &'a Task, bucket: &'a Bucket, key: &Secret) -> Result<Self> {
        let folder = Folder::of(bucket, &task.cluster.manifest, &task.cluster_id);
        Ok(Self { task, bucket, folder, cipher: Cipher::new(key)? })
    }

    /// Takes `new`, and only once it is verified deletes the older ones that are not in `keep`.
    pub async fn rotate(&self, api_servers: &[Login], new: &Snapshot, keep: &[String]) -> Result<()> {
        self.bucket.create_if_missing().await?;
        let host = Host::connect_to_any(api_servers).await?;
        let taken = self.take(&host, &new.name).await;
        let tidy = Procedure::unfenced([action!("remove the host's copy", "empty_folder.sh")]);
        // A failure here is only logged, since the next snapshot removes the copy too.
        if let Err(error) = host.run(self.task, &Subject::Cluster, &tidy.with("FOLDER", SAVE_FOLDER)).await {
            tracing::warn!("{error:#}");
        }
        self.task.found(Finding::Snapshot(Snapshot { bytes: taken?, ..new.clone() }));
        self.task.found(Finding::SnapshotsKept([keep, std::slice::from_ref(&new.name)].concat()));
        ensure!(!self.task.is_stopped(), "the task was stopped");
        // A worker that has lost its task must spare what its successor has stored.
        self.folder.delete(|name| name < &*new.name && !keep.iter().any(|kept| kept == name)).await
    }

    /// Returns the size as stored.
    async fn take(&self, host: &Host, name: &str) -> Result<u64> {
        let file = format!("{SAVE_FOLDER}/{}.db.gz", self.task.epoch);
        let save = action!("save a snapshot", "etcdctl.sh", "etcdutl.sh", "save_snapshot.sh");
        let save = Procedure::unfenced([save]).with("FOLDER", SAVE_FOLDER).with("FILE", &file);
        let facts = host.run(self.task, &Subject::Cluster, &save).await?;
        let mut bytes = 0;
        let store = async {
            self.task.doing(&Subject::Cluster, "store the snapshot");
            for index in 0.. {
                let part = host.read_part(&file, PART_BYTES, index).await?;
                let is_last = part.len() < PART_BYTES;
                bytes += self.folder.write(&self.cipher, name, index, Part { bytes: part, is_last }).await?;
                if is_last {
                    break;
                }
            }
            self.task.doing(&Subject::Cluster, "verify the snapshot");
            let (stored, saved) = (self.folder.checksum(&self.cipher, name).await?, facts.get("checksum")?);
            ensure!(
                stored == saved,
                "the bucket's copy of the snapshot has the checksum {stored}, and the host's {saved}; check the \
                 host's disk and the bucket, and that the login leaves no program running that prints"
            );
            Ok(())
        };
        let stored = store.await;
        // If not even the first part could be written, the name may be another snapshot's.
        if stored.is_err() && bytes > 0 {
            // What this leaves is not listed, and goes with the next snapshot that succeeds.
            let _ = self.folder.delete(|known| known == name).await;
        }
        stored.map(|()| bytes)
    }

    /// Leaves a data folder for a new etcd of one member on the host. It disturbs nothing that runs there.
    pub async fn stage(&self, target: &Target, name: &str) -> Result<()> {
        let (host, subject) = (Host::connect(&target.login).await?, Subject::from(&target.login.node));
        let procedure = |step| Procedure::on(target, [CONFIRM_OWNER, step]).with("FOLDER", RESTORE_FOLDER);
        host.run(self.task, &subject, &procedure(action!("make room for the snapshot", "empty_folder.sh"))).await?;
        self.task.doing(&subject, "fetch the snapshot");
        for index in 0.. {
            let part = self.folder.read(&self.cipher, name, index).await?;
            ensure!(!self.task.is_stopped(), "the task was stopped");
            host.append(&format!("{RESTORE_FOLDER}/snapshot.db.gz"), &part.bytes).await?;
            if part.is_last {
                break;
            }
        }
        let unpack = procedure(action!("unpack the snapshot", "etcdutl.sh", "unpack_snapshot.sh"))
            .with("NODE", &target.login.node)
            .with("MESH_ADDRESS", target.mesh_address)
            // By the clock, so that a second restore of one snapshot jumps past the first.
            .with("REVISION_JUMP", Timestamp::now().as_second().saturating_mul(REVISIONS_PER_SECOND));
        host.run(self.task, &subject, &unpack).await.map(drop)
    }
}
