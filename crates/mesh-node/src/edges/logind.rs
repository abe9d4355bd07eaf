//! Notices of sleep from logind. It waits for as long as a descriptor that it gave out stays open, up to its own limit.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::timeout;
use tracing::debug;
use zbus::message::Type;
use zbus::{Connection, MatchRule, Message, MessageStream, OwnedFd};

use super::{Power, SleepNotice, SleepNotices};

const SERVICE: &str = "org.freedesktop.login1";
const PATH: &str = "/org/freedesktop/login1";
const INTERFACE: &str = "org.freedesktop.login1.Manager";
const ANSWERS_WITHIN: Duration = Duration::from_secs(10);

pub(crate) struct SystemPower;

struct Logind {
    bus: Connection,
    signals: tokio::sync::Mutex<MessageStream>,
    delay: Mutex<Option<OwnedFd>>,
}

#[async_trait]
impl Power for SystemPower {
    async fn subscribe(&self) -> io::Result<Box<dyn SleepNotices>> {
        let logind = timeout(ANSWERS_WITHIN, Logind::connect()).await?.map_err(io::Error::other)?;
        logind.delay_next_sleep().await?;
        Ok(Box::new(logind))
    }
}

impl Logind {
    async fn connect() -> zbus::Result<Self> {
        let bus = Connection::system().await?;
        let from_logind = MatchRule::builder().msg_type(Type::Signal).sender(SERVICE);
        let rule = from_logind.interface(INTERFACE).member("PrepareForSleep").build()?;
        let signals = MessageStream::for_match_rule(rule, &bus, None).await?;
        Ok(Self { bus, signals: signals.into(), delay: Mutex::default() })
    }

    async fn inhibit(&self) -> zbus::Result<OwnedFd> {
        let arguments = ("sleep", "meshctl", "Passing on its vote", "delay");
        let reply = self.bus.call_method(Some(SERVICE), PATH, Some(INTERFACE), "Inhibit", &arguments).await?;
        reply.body().deserialize()
    }
}

#[async_trait]
impl SleepNotices for Logind {
    async fn next(&self) -> Option<SleepNotice> {
        let mut signals = self.signals.lock().await;
        loop {
            match signals.next().await?.and_then(|signal| read_notice(&signal)) {
                Ok(Some(notice)) => return Some(notice),
                Ok(None) => {}
                Err(error) => debug!(%error, "a signal from logind could not be read"),
            }
        }
    }

    fn allow_sleep(&self) {
        self.delay.lock().take();
    }

    async fn delay_next_sleep(&self) -> io::Result<()> {
        let delay = timeout(ANSWERS_WITHIN, self.inhibit()).await?.map_err(io::Error::other)?;
        *self.delay.lock() = Some(delay);
        Ok(())
    }
}

/// The bus checks the sender only of a broadcast, so a signal with a destination could be from anyone.
fn read_notice(signal: &Message) -> zbus::Result<Option<SleepNotice>> {
    if signal.header().destination().is_some() {
        return Ok(None);
    }
    let goes_to_sleep: bool = signal.body().deserialize()?;
    Ok(Some(if goes_to_sleep { SleepNotice::Sleep } else { SleepNotice::Wake }))
}
