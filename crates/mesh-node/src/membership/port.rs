//! The node's bound port. It is kept from one incarnation to the next, so that nothing can take it in between.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use super::settings::Settings;
use crate::edges::{Network, Port};
use crate::{Result, refusals};

pub(super) struct PortSlot {
    /// With the address that would ask for it again, which on a machine without IPv6 is not its own.
    bound: Mutex<Option<(SocketAddr, Arc<dyn Port>)>>,
    network: Arc<dyn Network>,
}

impl PortSlot {
    pub fn new(network: Arc<dyn Network>) -> Self {
        Self { bound: Mutex::default(), network }
    }

    /// The port that `settings` ask for, whose number they then remember.
    pub fn bind(&self, settings: &mut Settings) -> Result<Arc<dyn Port>> {
        let wanted = settings.bindable();
        let mut bound = self.bound.lock();
        // The old address may stand in the way of the new one. Links that still use it have a handle of their own.
        let kept = bound.take().filter(|(asked, _)| *asked == wanted[0]).map(|(_, port)| port);
        let port = match kept {
            Some(port) => port,
            None => self.bind_any(&wanted)?,
        };

        settings.port = Some(port.address().port());
        *bound = Some((SocketAddr::new(wanted[0].ip(), port.address().port()), port.clone()));
        Ok(port)
    }

    pub fn close(&self) {
        *self.bound.lock() = None;
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.bound.lock().as_ref().map(|(_, port)| port.address())
    }

    pub fn public_addresses(&self) -> Vec<SocketAddr> {
        let port = self.bound.lock().clone();
        port.map(|(_, port)| port.public_addresses()).unwrap_or_default()
    }

    /// The first of `addresses` that can be bound, or why the last could not.
    fn bind_any(&self, addresses: &[SocketAddr]) -> Result<Arc<dyn Port>> {
        let bind = |address: SocketAddr| {
            let bound = self.network.bind(address);
            bound.map_err(|error| refusals::cannot_listen(address, &error))
        };
        let mut bound = bind(addresses[0]);
        for address in &addresses[1..] {
            let Err(problem) = &bound else { break };
            tracing::debug!(%problem, "trying another port");
            bound = bind(*address);
        }
        bound
    }
}
