//! Looking at the board and at its history.

use std::time::Duration;

use mesh_core::time::millis;
use mesh_git::collisions::Finding;
use mesh_proto::{BoardReply, BoardRequest, Event, EventsRequest, Path, WhoReply, WhoRequest};
use serde::Serialize;

use crate::git::Conflict;
use crate::{Client, Result, Wanted};

/// Everyone at work on some paths.
#[derive(Debug, Clone, Serialize)]
pub struct Who {
    pub complete: bool,
    #[serde(flatten)]
    pub reply: WhoReply,
    pub branches: Vec<Finding>,
    /// The verdicts on those of the paths that this checkout has changed too.
    pub conflicts: Vec<Conflict>,
}

impl Client {
    /// Outside a repository, the board of all.
    fn board_request(&self, all_repos: bool) -> Result<BoardRequest> {
        let all_repos = all_repos || !self.is_in_repository();
        Ok(BoardRequest { caller: Some(self.caller_anywhere()?), all_repos, ticks: false })
    }

    pub fn board(&self, all_repos: bool) -> Result<BoardReply> {
        let request = self.board_request(all_repos)?;
        self.ask(async |node| node.board(request).await).map(|board| self.with_own_gaps(board))
    }

    fn with_own_gaps(&self, mut board: BoardReply) -> BoardReply {
        board.gaps.extend(self.jj_gap());
        board.complete &= board.gaps.is_empty();
        board
    }

    /// What cannot be seen, if jj shares this clone with git.
    pub(crate) fn jj_gap(&self) -> Option<String> {
        let root = self.repo().ok()?.source_checkout().ok()?;
        let gap = "jj manages this clone: its other workspaces and its changes without a bookmark are not seen, and it \
                   runs no git hooks";
        root.root().join(".jj").is_dir().then(|| gap.to_owned())
    }

    /// The board of any repository, by its id.
    pub fn board_of(&self, repo: &str) -> Result<BoardReply> {
        let request = BoardRequest { caller: Some(self.caller_for(repo)?), ..BoardRequest::default() };
        self.ask(async |node| node.board(request).await)
    }

    /// Calls `show` with the board now and after each change, until the node stops. With `ticks` it also does so
    /// each second, and a node that falls silent is an error.
    pub fn watch_board(&self, all_repos: bool, ticks: bool, mut show: impl FnMut(BoardReply)) -> Result<()> {
        let request = BoardRequest { ticks, ..self.board_request(all_repos)? };
        let longest = if ticks { Duration::from_secs(15) } else { Duration::MAX };
        let mut boards = self.ask(async |node| node.watch_board(request).await)?;
        while let Some(board) = self.next(&mut boards, longest)? {
            show(self.with_own_gaps(board));
        }
        Ok(())
    }

    pub fn who(&self, wanted: &Wanted, scan: bool) -> Result<Who> {
        let (caller, targets) = self.caller_and_targets(wanted)?;
        let paths = Path::read_all(targets.paths.clone());
        let mut reply =
            self.ask(async |node| node.who(WhoRequest { caller: Some(caller), targets: Some(targets) }).await)?;
        let conflicts = match reply.footprints.is_empty() {
            true => Vec::new(),
            false => self.conflicts_or_gap(&paths, Duration::MAX, &mut reply.gaps),
        };
        let branches = self.branches_carrying(if scan { paths } else { Vec::new() }, false, &mut reply.gaps);
        reply.gaps.extend(self.jj_gap());
        Ok(Who { complete: reply.gaps.is_empty(), reply, branches, conflicts })
    }

    pub fn events(
        &self,
        since: Option<Duration>,
        follow: bool,
        all_repos: bool,
        mut show: impl FnMut(Event),
    ) -> Result<()> {
        let repo = if all_repos { String::new() } else { self.caller_anywhere()?.repo };
        let request = EventsRequest { repo, since_ms: since.map(millis), follow };
        let mut events = self.ask(async |node| node.events(request).await)?;
        while let Some(event) = self.next(&mut events, if follow { Duration::MAX } else { Duration::from_secs(15) })? {
            show(event);
        }
        Ok(())
    }
}
