use keelson_model::{Secret, names::ManifestKey, report::TaskRef, state::Submission};

use crate::{Grant, Verdict, wire};

#[derive(Debug, thiserror::Error)]
#[error("a message is malformed ({0}); run the same release of Keelson in every service")]
pub struct Malformed(String);

impl From<prost::DecodeError> for Malformed {
    fn from(error: prost::DecodeError) -> Self {
        Self(error.to_string())
    }
}

impl From<serde_json::Error> for Malformed {
    /// Gives the place only: serde's own text quotes the value, which may be a secret.
    fn from(error: serde_json::Error) -> Self {
        Self(format!("unexpected JSON at byte {}", error.column()))
    }
}

impl From<Malformed> for tonic::Status {
    fn from(error: Malformed) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

pub fn to_json(value: &impl serde::Serialize) -> Result<Vec<u8>, Malformed> {
    Ok(serde_json::to_vec(value)?)
}

pub fn from_json<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T, Malformed> {
    Ok(serde_json::from_slice(json)?)
}

impl From<&ManifestKey> for wire::ManifestKey {
    fn from(key: &ManifestKey) -> Self {
        Self { namespace: key.namespace.clone(), name: key.name.clone() }
    }
}

impl From<wire::ManifestKey> for ManifestKey {
    fn from(key: wire::ManifestKey) -> Self {
        Self { namespace: key.namespace, name: key.name }
    }
}

fn manifest(key: Option<wire::ManifestKey>) -> Result<ManifestKey, Malformed> {
    key.map(Into::into).ok_or_else(|| Malformed("it names no manifest".to_owned()))
}

impl From<&TaskRef> for wire::Ticket {
    fn from(task: &TaskRef) -> Self {
        Self {
            manifest: Some((&task.cluster.manifest).into()),
            cluster: task.cluster.name.clone(),
            task: task.id.clone(),
        }
    }
}

pub fn task(ticket: Option<wire::Ticket>) -> Result<TaskRef, Malformed> {
    let ticket = ticket.unwrap_or_default();
    Ok(TaskRef { cluster: manifest(ticket.manifest)?.cluster(&ticket.cluster), id: ticket.task })
}

impl TryFrom<&Submission> for wire::SubmitRequest {
    type Error = Malformed;

    fn try_from(submission: &Submission) -> Result<Self, Malformed> {
        Ok(Self {
            manifest: Some((&submission.manifest).into()),
            uid: submission.uid.clone(),
            generation: submission.generation,
            spec: submission.spec.as_ref().map(to_json).transpose()?,
            deleting: submission.deleting,
            cascaded: submission.cascaded,
            consents: submission.consents.iter().map(ToString::to_string).collect(),
            read_after: submission.read_after.clone(),
            credentials: to_json(&submission.credentials)?,
            templates: to_json(&submission.templates)?,
            requests: to_json(&submission.requests)?,
            evidence: to_json(&submission.evidence)?,
        })
    }
}

impl TryFrom<wire::SubmitRequest> for Submission {
    type Error = Malformed;

    fn try_from(request: wire::SubmitRequest) -> Result<Self, Malformed> {
        Ok(Self {
            manifest: manifest(request.manifest)?,
            uid: request.uid,
            generation: request.generation,
            spec: request.spec.as_deref().map(from_json).transpose()?,
            deleting: request.deleting,
            cascaded: request.cascaded,
            consents: request.consents.iter().map(|id| id.as_str().into()).collect(),
            read_after: request.read_after,
            credentials: from_json(&request.credentials)?,
            templates: from_json(&request.templates)?,
            requests: from_json(&request.requests)?,
            evidence: from_json(&request.evidence)?,
        })
    }
}

impl TryFrom<Grant> for wire::Grant {
    type Error = Malformed;

    fn try_from(grant: Grant) -> Result<Self, Malformed> {
        Ok(Self {
            epoch: grant.epoch,
            lease_milliseconds: u64::try_from(grant.lease.as_millis()).unwrap_or(u64::MAX),
            cluster_id: grant.cluster.to_string(),
            work: to_json(&grant.work)?,
            job: grant.job.expose().into(),
        })
    }
}

impl TryFrom<wire::Grant> for Grant {
    type Error = Malformed;

    fn try_from(grant: wire::Grant) -> Result<Self, Malformed> {
        Ok(Self {
            epoch: grant.epoch,
            lease: std::time::Duration::from_millis(grant.lease_milliseconds),
            cluster: grant.cluster_id.as_str().into(),
            work: from_json(&grant.work)?,
            job: Secret::new(String::from_utf8_lossy(&grant.job)),
        })
    }
}

impl From<Verdict> for wire::renew_response::Verdict {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Continue => Self::Continue,
            Verdict::Cancel => Self::Cancel,
            Verdict::Lost => Self::Lost,
        }
    }
}

impl From<wire::renew_response::Verdict> for Verdict {
    fn from(verdict: wire::renew_response::Verdict) -> Self {
        match verdict {
            wire::renew_response::Verdict::Continue => Self::Continue,
            wire::renew_response::Verdict::Cancel => Self::Cancel,
            wire::renew_response::Verdict::Lost => Self::Lost,
        }
    }
}
