//! Whether a session may change some paths, and what it should know first.

use crate::board::{Board, ClaimState, Listed};
use crate::bulletin::Footprint;
use crate::claim::{Owner, Targets};
use crate::ids::NodeId;
use crate::target::Target;

pub enum Objection<'a> {
    /// Another session holds it exclusively, or has taken a task on it.
    Held(Listed<'a>),
    /// Another session holds it, but our change was made before the grant.
    HeldSince(Listed<'a>),
    /// It lies outside every scoped claim of ours, of which this is the first.
    OutOfScope(Listed<'a>),
    /// Our claim on it went to someone else.
    Lost(Listed<'a>),
    Advisory(Listed<'a>),
    Footprint(NodeId, &'a Footprint),
}

impl Objection<'_> {
    pub fn refuses(&self) -> bool {
        matches!(self, Self::Held(_) | Self::OutOfScope(_))
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Held(_) => "held",
            Self::HeldSince(_) => "held_since",
            Self::OutOfScope(_) => "out_of_scope",
            Self::Lost(_) => "lost",
            Self::Advisory(_) => "advisory",
            Self::Footprint(..) => "footprint",
        }
    }
}

/// Whether a claim of `holder` counts as the claim of whoever changes a file. The guard and the page both judge by this.
///
/// With `for_checkout` the changer has named no session, so every claim made from its checkout is its own.
pub fn is_own_claim(changer: &Owner, for_checkout: bool, holder: &Owner) -> bool {
    changer.is_same_worker(holder) || (for_checkout && changer.shares_checkout(holder))
}

pub struct Guard<'a> {
    board: &'a Board<'a>,
    asker: &'a Owner,
    /// No session was named, so every claim made from the checkout is ours.
    for_checkout: bool,
    shared: &'a [Target],
    scope: Vec<Listed<'a>>,
}

impl<'a> Guard<'a> {
    pub fn new(board: &'a Board<'a>, asker: &'a Owner, for_checkout: bool, shared: &'a [Target]) -> Self {
        let mut guard = Self { board, asker, for_checkout, shared, scope: Vec::new() };
        let scopes = |listed: &Listed<'_>| {
            listed.claim.scope
                && listed.claim.targets.repo == asker.place.repo
                && !listed.claim.targets.paths.is_empty()
                && listed.state != ClaimState::Waiting
                && guard.is_ours(&listed.claim.owner)
        };
        guard.scope = board.local_claims().filter(scopes).collect();
        guard
    }

    fn is_ours(&self, owner: &Owner) -> bool {
        is_own_claim(self.asker, self.for_checkout, owner)
    }

    /// `first_changed` is the fence that a grant would have had when `path` entered our footprint.
    pub fn objections(&self, path: &Target, first_changed: Option<u64>) -> Vec<Objection<'a>> {
        let targets = Targets::of_paths(self.asker.place.repo.clone(), vec![path.clone()]);
        let is_shared = self.shared.iter().any(|shared| shared.contains(path));
        let about_claim = |listed: Listed<'a>| match listed.grant {
            _ if self.is_ours(&listed.claim.owner) => {
                (listed.state == ClaimState::Lost).then_some(Objection::Lost(listed))
            }
            Some(grant) if listed.blocks() => Some(match first_changed {
                Some(first) if first <= grant.fence => Objection::HeldSince(listed),
                _ => Objection::Held(listed),
            }),
            Some(_) => None,
            None => Some(Objection::Advisory(listed)),
        };
        let mut found: Vec<_> = self.board.claims_over(&targets).into_iter().filter_map(about_claim).collect();
        let tasks = self.board.task_placeholders(&targets, Some(self.asker)).into_iter();
        found.extend(tasks.filter(|listed| !self.is_ours(&listed.claim.owner)).map(Objection::Held));
        let in_scope = |listed: &Listed<'_>| listed.claim.targets.paths.iter().any(|target| target.contains(path));
        if !is_shared && !self.scope.iter().any(in_scope) {
            found.extend(self.scope.first().copied().map(Objection::OutOfScope));
        }
        let footprints = self.board.bulletin.footprints_over(&targets);
        let theirs = footprints.filter(|(node, footprint)| self.is_another_sessions(node, footprint, path));
        found.extend(theirs.map(|(node, footprint)| Objection::Footprint(node, footprint)));
        found.retain(|objection| !is_shared || objection.refuses());
        found
    }

    fn is_another_sessions(&self, node: &NodeId, footprint: &Footprint, path: &Target) -> bool {
        let mut editors = footprint.editors_of(path);
        !footprint.is_where(node, self.asker)
            || (!self.for_checkout && editors.any(|editor| *editor != self.asker.session.name))
    }
}
