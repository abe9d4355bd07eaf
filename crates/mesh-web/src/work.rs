//! Claims and changes with whose each is, so that the guard's own rule can say which are rivals.

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::claim::Owner;
use mesh_core::guard::is_own_claim;
use mesh_core::ids::NodeId;
use mesh_core::session::{Place, SessionId};
use mesh_core::target::Target;
use mesh_proto::{BoardReply, Claim, Footprint, LineFootprint, Path};

/// One claim, or what one worker has changed in one footprint.
pub struct Work<'a> {
    pub source: Source<'a>,
    pub targets: Vec<Target>,
    pub node: &'a str,
    /// `None` for a change that no session is known to have made.
    session: Option<&'a str>,
    owner: Owner,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Claim(&'a Claim),
    Changes(&'a Footprint),
}

/// The board names nodes, and the rules compare their ids. Any ids will do that differ as the names do.
#[derive(Default)]
struct NodeIds<'a>(BTreeMap<&'a str, NodeId>);

impl<'a> NodeIds<'a> {
    fn of(&mut self, name: &'a str) -> NodeId {
        let mut fresh = [0; 32];
        fresh[..size_of::<usize>()].copy_from_slice(&self.0.len().to_le_bytes());
        *self.0.entry(name).or_insert(NodeId(fresh))
    }
}

/// The claims in `repo` that are held, and its changes.
pub fn all<'a>(board: &'a BoardReply, footprints: &'a [LineFootprint], repo: &str) -> Vec<Work<'a>> {
    let mut ids = NodeIds::default();
    let is_held = |claim: &&Claim| claim.repo == repo && !matches!(&*claim.state, "waiting" | "lost");
    let mut all: Vec<_> =
        board.claims.iter().filter(is_held).map(|claim| claimed(claim, ids.of(&claim.node))).collect();

    for lines in footprints {
        let Some(footprint) = &lines.footprint else { continue };
        let node = ids.of(&footprint.node);
        let mut unedited: BTreeSet<Target> = footprint.paths.iter().map(|path| Target::changed(path)).collect();
        for editor in &lines.editors {
            let edited = Path::read_all(editor.paths.clone());
            edited.iter().for_each(|path| _ = unedited.remove(path));
            all.push(changed(footprint, node, Some(&editor.session), edited));
        }

        // With no editor at all, the node names the one session that stands in the checkout, if there is only one.
        let only_session = footprint.sessions.first().filter(|_| lines.editors.is_empty());
        let session = task_holder(board, footprint).or(only_session).map(String::as_str);
        all.push(changed(footprint, node, session, unedited.into_iter().collect()));
    }
    all
}

/// A supervisor claims a task's paths from its own checkout, and the work is done in the task's worktree.
fn task_holder<'a>(board: &'a BoardReply, footprint: &Footprint) -> Option<&'a String> {
    let mut here = board.tasks.iter().filter(|task| task.node.as_ref() == Some(&footprint.node));
    here.find(|task| task.worktree.as_ref() == Some(&footprint.checkout))?.session.as_ref()
}

fn owner(node: NodeId, session: &str, checkout: &str, whole_checkout: bool) -> Owner {
    let place = Place { checkout: checkout.into(), ..Place::default() };
    Owner { session: SessionId { node, name: session.into() }, place, whole_checkout }
}

fn claimed(claim: &Claim, node: NodeId) -> Work<'_> {
    Work {
        source: Source::Claim(claim),
        targets: Path::read_all(claim.targets.clone()),
        node: &claim.node,
        session: Some(&claim.session),
        owner: owner(node, &claim.session, &claim.checkout, claim.whole_checkout),
    }
}

fn changed<'a>(footprint: &'a Footprint, node: NodeId, session: Option<&'a str>, targets: Vec<Target>) -> Work<'a> {
    let owner = owner(node, session.unwrap_or_default(), &footprint.checkout, false);
    Work { source: Source::Changes(footprint), targets, node: &footprint.node, session, owner }
}

/// `SESSION@NODE`, or else the branch.
pub fn author(footprint: &Footprint, session: Option<&str>) -> String {
    let Footprint { node, branch, .. } = footprint;
    match session {
        Some(session) => format!("{session}@{node}"),
        None if branch.is_empty() => format!("a detached HEAD on {node}"),
        None => format!("{branch} on {node}"),
    }
}

impl Work<'_> {
    pub fn holder(&self) -> String {
        match self.source {
            Source::Claim(claim) => mesh_client::describe::address(claim),
            Source::Changes(footprint) => author(footprint, self.session),
        }
    }

    /// Whether this is a claim that keeps others out, and `other` a change.
    pub fn refuses(&self, other: &Self) -> bool {
        let blocks = |claim: &Claim| claim.mode == "exclusive" && claim.state != "lapsed";
        matches!((self.source, other.source), (Source::Claim(claim), Source::Changes(_)) if blocks(claim))
    }

    pub fn is_same_worker(&self, other: &Self) -> bool {
        match (self.source, other.source) {
            (Source::Claim(_), Source::Claim(_)) => self.owner.is_same_worker(&other.owner),
            (Source::Claim(_), Source::Changes(_)) => other.is_same_worker(self),
            (Source::Changes(changes), Source::Claim(claim)) => {
                // A branch that is not checked out has no guard to ask. It is the work of those who claimed on it.
                let is_parked_branch =
                    changes.checkout.is_empty() && changes.node == claim.node && changes.branch == claim.branch;
                is_parked_branch || is_own_claim(&self.owner, self.session.is_none(), &other.owner)
            }
            (Source::Changes(ours), Source::Changes(theirs)) => {
                let are_two_sessions = self.session.zip(other.session).is_some_and(|(one, other)| one != other);
                std::ptr::eq(ours, theirs) && !are_two_sessions
            }
        }
    }
}
