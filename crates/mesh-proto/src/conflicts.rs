//! Footprints with their lines, and the keys under which an objection is told once.

use mesh_core::conflict::{Changes, Side, Verdict};
use mesh_core::ids::NodeId;
use mesh_core::overlap::told_key;
use mesh_core::session::SessionState;
use mesh_core::target::Target;
use mesh_core::{bulletin, codec};

use crate::views::Viewer;
use crate::{Footprint, LineFootprint, Objection, Path, SessionPaths, SubagentOverlap};

impl Viewer<'_> {
    /// Lists only the paths that `shown` accepts.
    pub fn line_footprint(
        &self,
        node: &NodeId,
        footprint: &bulletin::Footprint,
        shown: impl Fn(&Target) -> bool,
    ) -> LineFootprint {
        let Changes { fork, commits, files, restored } = &footprint.lines;
        let files =
            files.iter().filter(|(source, file)| [source, file.path(source)].map(Target::file).iter().any(&shown));
        let files = files.map(|(source, file)| (source.clone(), file.clone())).collect();
        let lines =
            codec::encode(&Changes { fork: fork.clone(), commits: commits.clone(), files, restored: restored.clone() });

        let editors = footprint.editors.iter().map(|(session, edited)| SessionPaths {
            session: session.to_string(),
            paths: edited.iter().filter(|path| shown(path)).map(Path::from).collect(),
        });
        let editors = editors.collect();

        let mut listed = self.footprint(node, footprint, &shown);
        if listed.sessions.is_empty() {
            listed.sessions.extend(self.only_session_in(node, &footprint.place.checkout));
        }
        LineFootprint { footprint: Some(listed), lines, editors }
    }

    fn only_session_in(&self, node: &NodeId, checkout: &str) -> Option<String> {
        let live = self.board.bulletin.sessions_of(*node).filter(|session| session.state != SessionState::Dead);
        let mut here = live.filter(|session| session.places.iter().any(|place| *place.checkout == *checkout));
        let only = here.next().filter(|_| here.next().is_none() && !checkout.is_empty());
        only.map(|session| session.name.to_string())
    }
}

impl LineFootprint {
    /// Lines that cannot be decoded count as none, which makes every verdict "unknown".
    pub fn side(&self) -> Side {
        let paths = self.footprint.iter().flat_map(|footprint| &footprint.paths);
        Side::new(codec::decode(&self.lines).unwrap_or_default(), paths.map(String::as_str))
    }

    /// The session that edited `path`, or else the only one that works there.
    pub fn session_at(&self, path: &str) -> Option<&String> {
        let editor = self.editors.iter().find(|editor| editor.paths.iter().any(|edited| edited.path == path));
        let only = self.footprint.iter().filter(|footprint| footprint.sessions.len() == 1);
        editor.map(|editor| &editor.session).or(only.flat_map(|footprint| &footprint.sessions).next())
    }
}

impl Footprint {
    /// The key under which a session is told of this footprint's change to `path`.
    pub fn told_key(&self, verdict: Verdict, path: &str) -> String {
        told_key(verdict, [&self.node, &self.checkout, &self.branch], path)
    }
}

impl Objection {
    /// By this a warning is given only once. It covers a whole claim, but only one path of a footprint.
    pub fn told_key(&self) -> String {
        match (&self.claim, &self.footprint) {
            (None, Some(theirs)) if self.kind == "footprint" => theirs.told_key(Verdict::SameFile, &self.path),
            (None, _) => format!("{}/{}/{}", self.kind, self.rival(), self.path),
            (Some(_), _) => format!("{}/{}/", self.kind, self.rival()),
        }
    }

    /// The claim or the checkout that it comes from.
    pub fn rival(&self) -> String {
        let checkout = |theirs: &Footprint| format!("{}/{}/{}", theirs.node, theirs.checkout, theirs.branch);
        let claim = self.claim.as_ref().map(|claim| claim.id.clone());
        claim.or_else(|| self.footprint.as_ref().map(checkout)).unwrap_or_default()
    }
}

impl SubagentOverlap {
    pub fn told_key(&self) -> String {
        format!("subagent/{}/{}", self.subagent, self.path)
    }
}
