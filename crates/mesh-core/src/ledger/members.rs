//! Who belongs to the mesh, and how a node comes to.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Denial, Ledger, Outcome};
use crate::event::Event;
use crate::ids::{NodeId, RaftId};
use crate::limits;
use crate::session::Name;
use crate::time::Moment;

const REMOVED_KEYS_KEPT: usize = 4_096;
const OPEN_INVITES: usize = 1_024;

/// What a node says about itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub name: Name,
    pub raft_id: RaftId,
    pub addresses: Vec<SocketAddr>,
    pub anchor: bool,
    pub ephemeral: bool,
    pub battery: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub profile: Profile,
    /// It is removed as soon as its vote has moved elsewhere.
    pub leaving: bool,
}

/// Raft's committed membership.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RaftMembership {
    pub voters: BTreeSet<RaftId>,
    pub learners: BTreeSet<RaftId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invite {
    #[serde(with = "serde_bytes")]
    pub secret_hash: [u8; 32],
    pub uses: u32,
    /// Only the issuer admits with it, so only the issuer's clock judges it.
    pub issuer: NodeId,
    pub expires: Moment,
}

/// Why the admitting node lets a stranger in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Admission {
    Invite {
        #[serde(with = "serde_bytes")]
        secret_hash: [u8; 32],
        now: Moment,
    },
    /// It holds a certificate from the fleet's CA.
    Certificate,
}

impl Ledger {
    pub fn members(&self) -> &BTreeMap<NodeId, Member> {
        &self.members
    }

    /// Those that could keep the ledger: neither ephemeral nor being removed.
    pub fn lasting_members(&self) -> impl Iterator<Item = NodeId> {
        let lasting = self.members.iter().filter(|(_, member)| !member.profile.ephemeral && !member.leaving);
        lasting.map(|(node, _)| *node)
    }

    pub fn raft_membership(&self) -> &RaftMembership {
        &self.raft_membership
    }

    pub fn was_removed(&self, node: &NodeId) -> bool {
        self.removed.contains(node)
    }

    pub fn node_name(&self, node: &NodeId) -> String {
        self.members.get(node).map_or_else(|| format!("removed-{node}"), |member| member.profile.name.to_string())
    }

    /// The names of `nodes`, sorted.
    pub fn node_names<'a>(&self, nodes: impl IntoIterator<Item = &'a NodeId>) -> Vec<String> {
        let mut names: Vec<_> = nodes.into_iter().map(|node| self.node_name(node)).collect();
        names.sort();
        names
    }

    pub fn node_named(&self, name: &Name) -> Option<NodeId> {
        self.members.iter().find(|(_, member)| member.profile.name == *name).map(|(node, _)| *node)
    }

    pub fn node_with_raft_id(&self, raft_id: RaftId) -> Option<NodeId> {
        self.members.iter().find(|(_, member)| member.profile.raft_id == raft_id).map(|(node, _)| *node)
    }

    pub fn is_voter(&self, node: &NodeId) -> bool {
        self.members.get(node).is_some_and(|member| self.raft_membership.voters.contains(&member.profile.raft_id))
    }

    pub fn voters(&self) -> impl Iterator<Item = NodeId> {
        self.members.keys().copied().filter(|node| self.is_voter(node))
    }

    /// Lets the issuer turn a stranger away without writing to the log.
    pub fn honours(&self, issuer: &NodeId, secret_hash: &[u8; 32], now: Moment) -> bool {
        self.open_invite(issuer, secret_hash, now).is_some()
    }

    fn open_invite(&self, issuer: &NodeId, secret_hash: &[u8; 32], now: Moment) -> Option<usize> {
        let opens =
            |invite: &Invite| invite.secret_hash == *secret_hash && invite.issuer == *issuer && now < invite.expires;
        self.invites.iter().position(opens)
    }

    pub(super) fn invite(&mut self, issuer: NodeId, invite: &Invite, now: Moment) -> Outcome {
        Arc::make_mut(&mut self.invites).retain(|open| open.issuer != issuer || now < open.expires);
        if self.invites.len() == OPEN_INVITES {
            Arc::make_mut(&mut self.invites).remove(0);
        }
        Arc::make_mut(&mut self.invites).push(Invite { issuer, ..invite.clone() });
        Outcome::Done
    }

    pub(super) fn admit(
        &mut self,
        host: NodeId,
        joiner: NodeId,
        profile: &Profile,
        admission: &Admission,
    ) -> Result<Outcome, Denial> {
        if self.members.contains_key(&joiner) {
            return Ok(Outcome::Done);
        }
        if self.members.len() >= limits::NODES {
            return Err(Denial::TooManyNodes);
        }
        match admission {
            Admission::Certificate if self.was_removed(&joiner) => return Err(Denial::KeyShutOut),
            Admission::Certificate => {}
            Admission::Invite { secret_hash, now } => {
                let position = self.open_invite(&host, secret_hash, *now).ok_or(Denial::BadInvite)?;
                let invites = Arc::make_mut(&mut self.invites);
                invites[position].uses = invites[position].uses.saturating_sub(1);
                invites.retain(|invite| invite.uses > 0);
            }
        }
        Arc::make_mut(&mut self.removed).retain(|removed| *removed != joiner);
        let numbered = (2..).map(|n| Name::from(format!("{}-{n}", profile.name)));
        let free = std::iter::once(profile.name.clone()).chain(numbered).find(|name| self.node_named(name).is_none());
        let name = free.ok_or(Denial::NameTaken)?;
        self.record(Event::new(
            self.at,
            "node_joined",
            format!("{name} joined, admitted by {}", self.node_name(&host)),
        ));
        Arc::make_mut(&mut self.members)
            .insert(joiner, Member { profile: Profile { name, ..profile.clone() }, leaving: false });
        Ok(Outcome::Done)
    }

    pub(super) fn update(&mut self, node: NodeId, profile: &Profile) -> Result<Outcome, Denial> {
        if self.node_named(&profile.name).is_some_and(|named| named != node) {
            return Err(Denial::NameTaken);
        }
        Arc::make_mut(&mut self.members).get_mut(&node).ok_or(Denial::NotAMember)?.profile = profile.clone();
        Ok(Outcome::Done)
    }

    pub(super) fn remove(&mut self, node: &NodeId, why: &str) -> Result<Outcome, Denial> {
        let name = self.members.get(node).ok_or(Denial::NoSuchNode)?.profile.name.clone();
        if self.lasting_members().all(|other| other == *node) {
            return Err(Denial::LastVoter);
        }
        self.record(Event::new(self.at, "node_removed", format!("{name} {why}")));
        Arc::make_mut(&mut self.members).entry(*node).and_modify(|member| member.leaving = true);
        self.remove_leavers_without_a_vote();
        Ok(Outcome::Done)
    }

    pub(super) fn set_raft_membership(&mut self, membership: &RaftMembership) -> Outcome {
        let changed = self.raft_membership.voters != membership.voters;
        self.raft_membership = Arc::new(membership.clone());
        self.remove_leavers_without_a_vote();
        if changed {
            let names: Vec<_> = self.voters().map(|voter| self.node_name(&voter)).collect();
            self.record(Event::new(self.at, "voters_changed", format!("the voters are {}", names.join(", "))));
        }
        Outcome::Done
    }

    fn remove_leavers_without_a_vote(&mut self) {
        let gone = self.members.iter().filter(|(node, member)| member.leaving && !self.is_voter(node));
        for node in gone.map(|(node, _)| *node).collect::<Vec<_>>() {
            // It may not know yet, so what it holds blocks until its lease has run out.
            let claims: Vec<_> = self.grants.of_node(&node).cloned().collect();
            claims.iter().for_each(|grant| self.revoke(grant, "its node left the mesh".into()));
            self.lose_tasks(|holder| *holder == node);
            Arc::make_mut(&mut self.members).remove(&node);
            self.receipts.remove(&node);
            Arc::make_mut(&mut self.invites).retain(|invite| invite.issuer != node);
            if self.grants.of_node(&node).next().is_none() {
                self.renewals.remove(&node);
            }
            if self.removed.len() == REMOVED_KEYS_KEPT {
                Arc::make_mut(&mut self.removed).pop_front();
            }
            Arc::make_mut(&mut self.removed).push_back(node);
            self.advance_past(&claims);
        }
    }
}
