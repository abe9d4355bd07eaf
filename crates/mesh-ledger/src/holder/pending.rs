//! The stored form of the releases that wait for a leader. They survive a restart, so no released claim comes back.

use std::collections::BTreeMap;
use std::io;

use mesh_core::ids::{ClaimId, RequestId};
use mesh_core::ledger::{Command, GIVEN_UP};
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, Table, Write};

const STORED: &str = "releases";
/// Format 2 stored each reason as its text.
const STORED_IN_FORMAT_2: &str = "pending_releases";

/// Why a claim is released.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Reason {
    /// Whoever asked for it never heard the answer.
    Abandoned,
    Stated(String),
}

impl Reason {
    pub fn command(&self, claims: Vec<(ClaimId, RequestId)>) -> Command {
        match self {
            Self::Abandoned => Command::Abandon { claims },
            Self::Stated(why) => Command::Release { claims, why: why.clone() },
        }
    }
}

/// Releases that nobody waits for any more, each with the request before which it applies and its reason.
pub(super) type Pending = BTreeMap<ClaimId, (RequestId, Reason)>;

pub(super) fn load(disk: &dyn Disk) -> io::Result<Pending> {
    if let Some(pending) = disk.meta(STORED)? {
        return Ok(pending);
    }

    let older: BTreeMap<ClaimId, (RequestId, String)> = disk.meta(STORED_IN_FORMAT_2)?.unwrap_or_default();
    let reason_of = |text: String| if text == GIVEN_UP { Reason::Abandoned } else { Reason::Stated(text) };
    Ok(older.into_iter().map(|(id, (before, text))| (id, (before, reason_of(text)))).collect())
}

pub(crate) fn erase_pending() -> Vec<Write> {
    store(&Pending::new())
}

pub(super) fn store(pending: &Pending) -> Vec<Write> {
    vec![Write::meta(STORED, pending), Write::Delete(Table::Meta, STORED_IN_FORMAT_2.into())]
}
