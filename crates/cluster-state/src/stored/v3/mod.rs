//! Format 3. A name in quotes never changes, whatever becomes of the field beside it.

mod blueprint;
mod inventory;
mod secrets;
mod spec;

use keelson_model::{
    state::{AgedWait, FinishedTask, Progress, event::Event},
    timeline::{Activity, Effort, Period, TimedTask, Timeline},
    wait::Wait,
    work::Work,
};
use serde_json::Value;

use super::{
    codec::{Damage, Fields, Stored, object, unless_absent},
    from_v2,
};
use crate::{
    record::{ClusterRecord, Intent},
    safekeeping::{Checkpoint, Obstacle},
    stored_enums, stored_structs,
    task::{Lease, Task},
};

/// Of records, wherever they are kept: in MongoDB, in the bucket or in a backup.
pub const FORMAT: i32 = 3;

stored_structs! {
    Intent { "revision": revision, "spec": spec, "removal_requested": removal_requested }
    Checkpoint { "epoch": epoch, "digest": digest }
    Task {
        "id": id, "description": description, "pending": pending, "cancelled": cancelled, "outdated": outdated,
        "tickets_issued": tickets_issued, "planned_at": planned_at, "due_at": due_at, "lease": lease,
    }
    Work { "step": step, "subjects": subjects }
    Lease {
        "epoch": epoch, "holder": holder, "started_at": started_at, "expires_at": expires_at,
        "next_sequence": next_sequence, "progress": progress, "error": error, "was_blocked": was_blocked,
        "output": output, "effort": effort,
    }
    Progress { "subject": subject, "activity": activity }
    AgedWait { "wait": wait, "since": since }
    Wait { "subject": subject, "reason": reason, "blocker": blocker, "remedy": remedy }
    FinishedTask {
        "step": step, "description": description, "error": error, "started_at": started_at, "finished_at": finished_at,
        "output": output,
    }
    Timeline { "started_at": started_at, "finished_at": finished_at, "tasks": tasks, "omitted_tasks": omitted_tasks }
    TimedTask { "step": step, "description": description, "failed": failed, "effort": effort }
    Effort { "period": period, "activities": activities }
    Activity { "text": text, "period": period }
    Period { "from": from, "to": to }
    Event { "at": at, "reason": reason, "message": message }
}

stored_enums! {
    Obstacle { "unsaved": Unsaved(cause), "behind": Behind { "epoch": epoch } }
}

/// The record names its format itself, so that it is read alike from MongoDB, the bucket and a backup.
impl<Keys: Stored> Stored for ClusterRecord<Keys> {
    fn store(&self) -> Value {
        object([
            ("format", Some(FORMAT.into())),
            ("key", unless_absent(&self.key)),
            ("intent", unless_absent(&self.intent)),
            ("blueprint", unless_absent(&self.blueprint)),
            ("inventory", unless_absent(&self.inventory)),
            ("keys", unless_absent(&self.keys)),
            ("expiries", unless_absent(&self.expiries)),
            ("trace", unless_absent(&self.trace)),
            ("epoch", unless_absent(&self.epoch)),
            ("checkpoint", unless_absent(&self.checkpoint)),
            ("is_founding_saved", unless_absent(&self.is_founding_saved)),
            ("tasks_made", unless_absent(&self.tasks_made)),
            ("tasks", unless_absent(&self.tasks)),
            ("waits", unless_absent(&self.waits)),
            ("obstacle", unless_absent(&self.obstacle)),
            ("ready", unless_absent(&self.ready)),
            ("wake_at", unless_absent(&self.wake_at)),
            ("health_checks", unless_absent(&self.health_checks)),
            ("history", unless_absent(&self.history)),
            ("timeline", unless_absent(&self.timeline)),
            ("events", unless_absent(&self.events)),
        ])
    }

    fn load(value: Value) -> Result<Self, Damage> {
        let mut fields = Fields(value);
        match fields.take::<Option<i32>>("format")? {
            Some(FORMAT) => {}
            None => from_v2::migrate(&mut fields.0)?,
            Some(_) => return Err(Damage::UNKNOWN.within("format")),
        }
        let record = Self {
            key: fields.take("key")?,
            intent: fields.take("intent")?,
            blueprint: fields.take("blueprint")?,
            inventory: fields.take("inventory")?,
            keys: fields.take("keys")?,
            expiries: fields.take("expiries")?,
            trace: fields.take("trace")?,
            epoch: fields.take("epoch")?,
            checkpoint: fields.take("checkpoint")?,
            is_founding_saved: fields.take("is_founding_saved")?,
            tasks_made: fields.take("tasks_made")?,
            tasks: fields.take("tasks")?,
            waits: fields.take("waits")?,
            obstacle: fields.take("obstacle")?,
            ready: fields.take("ready")?,
            wake_at: fields.take("wake_at")?,
            health_checks: fields.take("health_checks")?,
            history: fields.take("history")?,
            timeline: fields.take("timeline")?,
            events: fields.take("events")?,
        };
        fields.finish().map(|()| record)
    }
}
