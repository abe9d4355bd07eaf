//! Durable storage as bytes in a few tables. All meaning lives in the project's own encoding.
//!
//! A commit is atomic, and is synced before it returns. Every promise of the ledger rests on that.

use std::io;

use async_trait::async_trait;
use mesh_core::codec;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Table {
    /// Single values, by name.
    Meta,
    /// Raft's entries, by index.
    Log,
    /// This node's own gossip records, by key.
    Records,
    /// History, by sequence number.
    Events,
    /// Unread messages, by sequence number.
    Inbox,
}

impl Table {
    pub const ALL: [Self; 5] = [Self::Meta, Self::Log, Self::Records, Self::Events, Self::Inbox];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Meta => "meta",
            Self::Log => "log",
            Self::Records => "records",
            Self::Events => "events",
            Self::Inbox => "inbox",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Write {
    Put(Table, #[serde(with = "serde_bytes")] Vec<u8>, #[serde(with = "serde_bytes")] Vec<u8>),
    Delete(Table, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Deletes the numbered keys in this inclusive range.
    DeleteRange(Table, u64, u64),
}

impl Write {
    pub(crate) fn table(&self) -> Table {
        match self {
            Self::Put(table, ..) | Self::Delete(table, _) | Self::DeleteRange(table, ..) => *table,
        }
    }

    pub fn meta<T: Serialize + ?Sized>(name: &str, value: &T) -> Self {
        Self::Put(Table::Meta, name.into(), codec::encode(value))
    }

    pub fn numbered<T: Serialize>(table: Table, number: u64, value: &T) -> Self {
        Self::Put(table, number.to_be_bytes().into(), codec::encode(value))
    }
}

/// Called with each key and value, the greatest key first, until it returns `false`.
pub type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> io::Result<bool>;

#[async_trait]
pub trait Disk: Send + Sync + 'static {
    /// Applies all of `writes` or none, and returns once they are synced. After an error it is unknown which.
    async fn commit(&self, writes: Vec<Write>) -> io::Result<()>;
    fn get(&self, table: Table, key: &[u8]) -> io::Result<Option<Vec<u8>>>;
    fn scan_back(&self, table: Table, visit: Visitor<'_>) -> io::Result<()>;
    /// Replaces one small value without a sync. It outlasts a killed process, but may be stale or torn after a crash.
    fn set_hint(&self, _hint: &[u8]) -> io::Result<()> {
        Ok(())
    }
    /// The latest hint, perhaps followed by the end of a longer one.
    fn hint(&self) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

impl dyn Disk {
    pub fn meta<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        Ok(self.get(Table::Meta, name.as_bytes())?.map(|bytes| codec::decode(&bytes)).transpose()?)
    }

    /// The values of a numbered table in order, reaching back for as long as `wanted` holds.
    pub fn numbered<T: DeserializeOwned>(
        &self,
        table: Table,
        mut wanted: impl FnMut(u64, &T) -> bool,
    ) -> io::Result<Vec<(u64, T)>> {
        let mut found = Vec::new();
        self.scan_back(table, &mut |key, value| {
            let number = u64::from_be_bytes(key.try_into().map_err(io::Error::other)?);
            let value = codec::decode(value)?;
            let more = wanted(number, &value);
            found.extend(more.then_some((number, value)));
            Ok(more)
        })?;
        found.reverse();
        Ok(found)
    }
}
