//! Taking the next number.

use mesh_proto::ReserveRequest;

use super::{Agent, SERIES, mesh_of};
use crate::simulation::checks::history::NEVER;
use crate::simulation::checks::numbers::NumberAsked;
use crate::simulation::connection::Reply;

impl Agent {
    pub async fn take_number(&self) -> Reply<u64> {
        let history = &self.world.history;
        let asked = NumberAsked { machine: self.machine, began: self.tick(), ended: NEVER, told: None };
        let index = history.borrow().numbers.len();
        history.borrow_mut().numbers.push(asked.clone());

        let request = ReserveRequest {
            caller: self.caller(),
            series: SERIES.into(),
            from: 1,
            why: index.to_string(),
            ..ReserveRequest::default()
        };
        let reserving = self.machine().ask_to_finish(|node| async move {
            let reply = node.numbers.reserve(request).await?;
            Ok((reply.numbers[0].parse().unwrap(), mesh_of(&node)))
        });
        let (number, mesh) = reserving.await?;

        self.world.trace(|| format!("{} got number {number} for request {index}", self.session));
        let ended = self.tick();
        history.borrow_mut().numbers[index] = NumberAsked { ended, told: Some((number, mesh)), ..asked };
        self.world.require(history.borrow().check_number_is_new(index));
        self.world.check_may_grant(self.machine, mesh);
        Ok(number)
    }
}
