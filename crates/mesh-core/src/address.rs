//! Which session an address such as `NAME` or `NAME@NODE` means.

use crate::board::Board;
use crate::problem::{Code, Problem};
use crate::session::{Session, SessionId, SessionState};
use crate::time::WallTime;

pub struct Addressee {
    pub id: SessionId,
    /// Its record, or a blank one if it has yet to begin.
    pub session: Session,
}

impl Board<'_> {
    /// The one session that `address` means; a live one, if there is any. `NAME@NODE` may name one that has yet to begin.
    pub fn find_session(&self, address: &str, now: WallTime) -> Result<Addressee, Problem> {
        let mut found = self.sessions_called(address);
        if found.iter().any(|(_, session)| session.state != SessionState::Dead) {
            found.retain(|(_, session)| session.state != SessionState::Dead);
        }

        match &found[..] {
            [(id, session)] => Ok(Addressee { id: id.clone(), session: (*session).clone() }),
            [] => self.future_session(address, now),
            several => {
                let addresses: Vec<_> = several.iter().map(|(id, _)| self.ledger.address(id)).collect();
                let hint = format!("name one of {}", addresses.join(", "));
                Err(Problem::of(Code::AmbiguousSession, format!("`{address}` is a session on several nodes"), hint))
            }
        }
    }

    fn future_session(&self, address: &str, now: WallTime) -> Result<Addressee, Problem> {
        let Some((name, node)) = address.split_once('@') else {
            let hint = "see `meshctl board`; for a session that has yet to begin, write NAME@NODE";
            return Err(Problem::of(Code::NoSuchSession, format!("there is no session `{address}`"), hint));
        };
        Problem::check_name("the session", name)?;
        let node = self.ledger.node_named(&node.into()).ok_or_else(|| no_such_node(node))?;
        Ok(Addressee { id: SessionId { node, name: name.into() }, session: Session::new(name.into(), now) })
    }
}

pub fn no_such_node(name: &str) -> Problem {
    Problem::of(Code::NoSuchNode, format!("there is no node `{name}`"), "see `meshctl nodes`")
}
