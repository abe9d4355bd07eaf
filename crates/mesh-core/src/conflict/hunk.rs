//! Ranges of changed lines: when two of them conflict, and where they lie in another version of the file.

use std::ops::Range;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

/// How many ranges a description names.
const RANGES_NAMED: usize = 6;

/// The first and the last line of a range, counted from 1.
pub type Lines = [u32; 2];

/// Lines that were replaced by others. Either count may be zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Packed", into = "Packed")]
pub struct Hunk {
    /// How many lines of the old version come before it.
    pub start: u32,
    pub removed: u32,
    pub added: u32,
    /// Of the added lines. `None` for a hunk that was put together from several.
    pub hash: Option<u64>,
}

/// Field names would make up most of a gossiped hunk.
#[derive(Serialize, Deserialize)]
struct Packed(u32, u32, u32, Option<u64>);

impl From<Packed> for Hunk {
    fn from(Packed(start, removed, added, hash): Packed) -> Self {
        Self { start, removed, added, hash }
    }
}

impl From<Hunk> for Packed {
    fn from(hunk: Hunk) -> Self {
        Self(hunk.start, hunk.removed, hunk.added, hunk.hash)
    }
}

/// Positions between lines, from 0. Signed and wide, so that no peer's numbers can overflow them.
type Span = Range<i64>;

impl Hunk {
    /// `replacement` is the added lines, with their line ends.
    pub fn new(start: u32, removed: u32, replacement: &[u8]) -> Self {
        let added = replacement.split_inclusive(|byte| *byte == b'\n').count() as u32;
        let hash = digest(&SHA256, replacement).as_ref().first_chunk().copied().map(u64::from_le_bytes);
        Self { start, removed, added, hash }
    }

    fn old_span(&self) -> Span {
        i64::from(self.start)..i64::from(self.start) + i64::from(self.removed)
    }

    fn growth(&self) -> i64 {
        i64::from(self.added) - i64::from(self.removed)
    }

    fn is_same_change(&self, other: &Self) -> bool {
        self.hash.is_some() && self == other
    }
}

/// Git merges two changes only if an unchanged line lies between them.
fn touch(one: &Span, other: &Span) -> bool {
    one.start <= other.end && other.start <= one.end
}

fn clamp(position: i64) -> u32 {
    position.clamp(0, u32::MAX.into()) as u32
}

/// An empty span is shown as the line before it.
fn lines_of(span: &Span) -> Lines {
    [(span.start + 1).min(span.end), span.end].map(|line| clamp(line).max(1))
}

/// Each hunk, with where its added lines lie in the new version.
fn placed(hunks: &[Hunk]) -> impl Iterator<Item = (&Hunk, Span)> {
    hunks.iter().scan(0, |shift, hunk| {
        let start = i64::from(hunk.start) + *shift;
        *shift += hunk.growth();
        Some((hunk, start..start + i64::from(hunk.added)))
    })
}

/// The lines of the new version that `hunks` changed.
pub(super) fn changed_lines(hunks: &[Hunk]) -> Vec<Lines> {
    placed(hunks).map(|(_, span)| lines_of(&span)).collect()
}

/// The lines of our version that git would not merge with `theirs`. Both are changes to one version.
pub(super) fn conflicting_lines(ours: &[Hunk], theirs: &[Hunk]) -> Vec<Lines> {
    let conflicts = |our: &Hunk| {
        let span = our.old_span();
        let nearby = &theirs[theirs.partition_point(|their| their.old_span().end < span.start)..];
        nearby.iter().take_while(|their| touch(&span, &their.old_span())).any(|their| !our.is_same_change(their))
    };
    placed(ours).filter(|(our, _)| conflicts(our)).map(|(_, span)| lines_of(&span)).collect()
}

/// The hunks that do what `first` and then `second` do. Those that touch become one.
pub(super) fn compose(first: &[Hunk], second: &[Hunk]) -> Vec<Hunk> {
    /// A hunk of either list, in the version that lies between the two.
    struct Part {
        span: Span,
        first_growth: i64,
        second_growth: i64,
        hash: Option<u64>,
    }
    let firsts =
        placed(first).map(|(hunk, span)| Part { span, first_growth: hunk.growth(), second_growth: 0, hash: hunk.hash });
    let seconds = second.iter().map(|hunk| Part {
        span: hunk.old_span(),
        first_growth: 0,
        second_growth: hunk.growth(),
        hash: hunk.hash,
    });
    let mut parts: Vec<Part> = firsts.chain(seconds).collect();
    parts.sort_by_key(|part| part.span.start);

    parts.dedup_by(|next, joined| {
        let touches = touch(&joined.span, &next.span);
        if touches {
            joined.span.end = joined.span.end.max(next.span.end);
            joined.first_growth += next.first_growth;
            joined.second_growth += next.second_growth;
            joined.hash = None;
        }
        touches
    });

    let mut shift = 0;
    let as_hunk = |part: Part| {
        let length = part.span.end - part.span.start;
        let start = clamp(part.span.start - shift);
        shift += part.first_growth;
        let (removed, added) = (clamp(length - part.first_growth), clamp(length + part.second_growth));
        Hunk { start, removed, added, hash: part.hash }
    };
    parts.into_iter().map(as_hunk).collect()
}

/// Where `span` of the old version lies in the new one. It grows to take in a hunk that it ends inside.
fn map_through(hunks: &[Hunk], span: &Span) -> Span {
    let mut mapped = span.clone();
    for (hunk, new) in placed(hunks) {
        let old = hunk.old_span();
        if old.start < span.start {
            mapped.start = if old.end <= span.start { new.end + (span.start - old.end) } else { new.start };
        }
        if old.start < span.end || old.end <= span.end {
            mapped.end = new.end + (span.end - old.end).max(0);
        }
    }
    mapped
}

/// Those of `theirs` that `edit` would conflict with, each with its lines in our file.
///
/// `drift` turns the version that they changed into our file, and `edit` is a change to our file.
pub fn reached_by_edit(theirs: &[Hunk], drift: &[Hunk], edit: &[Hunk]) -> Vec<(Hunk, Lines)> {
    let reached = |their: &Hunk| {
        let span = map_through(drift, &their.old_span());
        let in_our_file = Hunk { start: clamp(span.start), removed: clamp(span.end - span.start), ..*their };
        let conflicts = |ours: &Hunk| touch(&span, &ours.old_span()) && !ours.is_same_change(&in_our_file);
        edit.iter().any(conflicts).then(|| (*their, lines_of(&span)))
    };
    // A change that our file has too, as on a branch stacked on theirs, is ours to build on.
    let is_new_to_us = |their: &&Hunk| !drift.iter().any(|ours| ours.is_same_change(their));
    theirs.iter().filter(is_new_to_us).filter_map(reached).collect()
}

/// Such as `line 3` or `lines 3-5, 9`.
pub fn describe_lines(ranges: &[Lines]) -> String {
    let spell = |&[first, last]: &Lines| if first == last { first.to_string() } else { format!("{first}-{last}") };
    let named: Vec<String> = ranges.iter().take(RANGES_NAMED).map(spell).collect();
    match ranges {
        [[first, last]] if first == last => format!("line {first}"),
        _ if ranges.len() > RANGES_NAMED => {
            format!("lines {} and {} more", named.join(", "), ranges.len() - RANGES_NAMED)
        }
        _ => format!("lines {}", named.join(", ")),
    }
}
