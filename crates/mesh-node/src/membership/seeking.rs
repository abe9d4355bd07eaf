//! The joiner's side of the door: finding the inviter, being admitted, and fetching the mesh's ledger.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mesh_core::codec;
use mesh_core::ledger::{Denial, Ledger, Profile};
use mesh_core::problem::{Code, Problem};
use mesh_core::transfer::{self, Download, Pacer};
use mesh_net::{ExpectedPeer, Token};
use mesh_proto::Caller;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

use super::Membership;
use super::door::{Answer, Knock};
use super::exclusion::Exclusion;
use super::incarnation::Incarnation;
use super::settings::Settings;
use crate::{Result, refusals};

const KNOCK_EVERY: Duration = Duration::from_millis(400);
/// Unless the caller says otherwise. mDNS takes up to 5 s to notice an interface that has just come up, at either end.
const SEEKS_FOR: Duration = Duration::from_secs(12);
/// A first query is often lost on such an interface, and the library then asks ever more rarely.
const BROWSES_ANEW_EVERY: Duration = Duration::from_secs(3);

/// A door that has admitted this node.
pub(super) struct Door {
    pub expected: ExpectedPeer,
    pub addresses: Vec<SocketAddr>,
}

impl Membership {
    /// Knocks wherever the invite, static peers and mDNS say that the inviter is. Old addresses may hang, so knocks overlap.
    pub(super) async fn seek_inviter(
        &self,
        incarnation: &Arc<Incarnation>,
        settings: &Settings,
        token: &Token,
        profile: Profile,
        patience_ms: u64,
    ) -> Result<Ledger> {
        let mut discovery = self.browse(settings);
        let mut browsed = Instant::now();
        let mut addresses = [token.addresses.clone(), self.base.network.resolve(&settings.peers).await].concat();
        let request = Arc::new(incarnation.join_request(Some(token.secret.to_vec().into()), profile));
        let expected = ExpectedPeer::Key(token.key);

        let patience = Caller::timeout_from_ms(patience_ms);
        let mut deadline = Instant::now() + if patience_ms == 0 { SEEKS_FOR } else { patience };
        let mut knocks = JoinSet::new();
        let mut pause = Duration::ZERO;
        let mut failure = inviter_not_found(&addresses, discovery.is_some());
        while Instant::now() < deadline {
            tokio::select! {
                biased;
                Some(Ok(answer)) = knocks.join_next() => match answer {
                    Ok(Answer::Admitted(ledger)) => return Ok(*ledger),
                    Ok(Answer::AdmittedWithoutLedger) => {
                        drop(knocks);
                        return self.fetch_ledger(incarnation, Door { expected, addresses }).await;
                    }
                    Ok(Answer::Denied(denial)) => return Err(refused(denial)),
                    Ok(_) => {
                        failure = inviter_has_no_leader();
                        deadline = deadline.min(Instant::now() + patience);
                    }
                    Err(error) => debug!(peer = %token.key, %error, "no answer at the inviter's door"),
                },
                () = sleep(pause) => {
                    let discovered = discovery.iter().flat_map(|discovery| discovery.addresses(&token.key));
                    let new: Vec<_> = discovered.filter(|address| !addresses.contains(address)).collect();
                    addresses.extend(new);
                    if discovery.is_some() && browsed.elapsed() >= BROWSES_ANEW_EVERY {
                        discovery = self.browse(settings);
                        browsed = Instant::now();
                    }

                    let joiner = incarnation.clone();
                    let (expected, addresses, request) = (expected.clone(), addresses.clone(), request.clone());
                    knocks.spawn(async move { joiner.knock(expected, addresses, &request).await });
                    pause = KNOCK_EVERY;
                }
            }
        }
        Err(failure)
    }

    /// Goes on for as long as pieces keep arriving.
    pub(super) async fn fetch_ledger(&self, incarnation: &Incarnation, door: Door) -> Result<Ledger> {
        let fetched = self.fetch_pieces(incarnation, &door).await;
        self.receiving.lock().take();
        codec::decode(&fetched?).map_err(|error| ledger_did_not_arrive(&error.into()))
    }

    async fn fetch_pieces(&self, incarnation: &Incarnation, door: &Door) -> Result<Vec<u8>> {
        let clock = &self.base.clock;
        let knock = async |expected: ExpectedPeer, knock: Knock, longest: Duration| {
            timeout(longest, incarnation.knock(expected, door.addresses.clone(), &knock)).await?
        };

        let understands = self.base.machine.highest_level;
        let mut pacer = Pacer::new(clock.now());
        let (sender, offer) = loop {
            match knock(door.expected.clone(), Knock::Ledger { understands }, transfer::STALLED_AFTER).await {
                Ok(Answer::Offer(sender, offer)) => break (sender, offer),
                Ok(Answer::Denied(denial)) => return Err(refused(denial)),
                answer => self.pause_after_loss(&mut pacer, answer).await?,
            }
        };

        let mut download = Download::new(offer, clock.now());
        while let Some(request) = download.next_request() {
            *self.receiving.lock() = Some((download.received(), offer.total));
            let sent = clock.now();
            let answer = knock(ExpectedPeer::Key(sender), Knock::Piece(request), transfer::PIECE_TIMEOUT).await;
            if let Ok(Answer::Piece(Some(piece))) = &answer {
                download.receive(piece, sent, clock.now());
            }
            if download.received() == request.offset {
                self.pause_after_loss(&mut download.pacer, answer).await?;
            }
        }
        Ok(download.into_bytes())
    }

    async fn pause_after_loss(&self, pacer: &mut Pacer, answer: io::Result<Answer>) -> Result<()> {
        let cause = answer.err().unwrap_or_else(|| io::Error::other("the inviter no longer offers it"));
        let pause = pacer.pause_after_loss(self.base.clock.now()).ok_or_else(|| ledger_did_not_arrive(&cause))?;
        debug!(%cause, "a piece of the ledger did not arrive; asking again");
        sleep(pause).await;
        Ok(())
    }
}

fn refused(denial: Denial) -> Problem {
    match denial {
        Denial::NeedsLevel(_) => Exclusion::TooOld.problem(),
        denial => refusals::denied(denial),
    }
}

fn inviter_not_found(tried: &[SocketAddr], tried_mdns: bool) -> Problem {
    let tried: Vec<_> = tried.iter().map(ToString::to_string).collect();
    let by_mdns = if tried_mdns { " or by mDNS" } else { "" };
    let message = format!("the inviting machine was not found at {}{by_mdns}", tried.join(", "));
    let hint = "check that it is up and that its port is open, or name it with `meshctl up --peer HOST:PORT`";
    Problem::of(Code::InviterNotFound, message, hint)
}

fn inviter_has_no_leader() -> Problem {
    let message = "the inviting mesh has no leader; this node is unchanged, but may yet be listed there";
    let hint = "wake its voters, which `meshctl status` there names, and run the same `meshctl join` again";
    Problem::of(Code::NoLeader, message, hint)
}

fn ledger_did_not_arrive(cause: &io::Error) -> Problem {
    let message =
        format!("the mesh has admitted this node, which is unchanged, as its ledger stopped arriving: {cause}");
    Problem::of(Code::InviterNotFound, message, "once the link is back, the same `meshctl join` finishes it")
}
