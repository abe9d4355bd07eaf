//! One line of history.

use serde::{Deserialize, Serialize};

use crate::claim::Claim;
use crate::ids::RepoId;
use crate::session::SessionId;
use crate::time::WallTime;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: WallTime,
    /// A stable word for scripts, such as `claim_granted`.
    pub kind: String,
    /// Empty for what concerns the whole mesh.
    pub repo: RepoId,
    pub session: Option<SessionId>,
    /// The id of the claim, number or task concerned.
    pub subject: String,
    pub text: String,
    /// Its session did not cause it, and must be told.
    #[serde(default)]
    pub tell: bool,
}

impl Event {
    pub fn new(at: WallTime, kind: &str, text: String) -> Self {
        let repo = RepoId::default();
        let subject = String::new();
        Self { at, kind: kind.to_owned(), repo, session: None, subject, text, tell: false }
    }

    /// `what` completes the sentence that the claim's targets begin.
    pub fn about_claim(at: WallTime, kind: &str, claim: &Claim, what: &str) -> Self {
        let repo = if claim.targets.global { RepoId::default() } else { claim.targets.repo.clone() };
        let event = Self::new(at, kind, format!("{} {what} (claim {})", claim.targets.summary(), claim.id));
        event.of(&claim.owner.session, &repo, claim.id.as_str())
    }

    pub fn of(self, session: &SessionId, repo: &RepoId, subject: &str) -> Self {
        Self { session: Some(session.clone()), repo: repo.clone(), subject: subject.to_owned(), ..self }
    }

    pub fn told(self) -> Self {
        Self { tell: true, ..self }
    }
}
