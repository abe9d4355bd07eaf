//! Reserving and listing the numbers of a series.

use mesh_core::limits;
use mesh_core::problem::{Code, Problem};
use mesh_core::series::{Duplicate, Holder, Holding, Hole, Member, Reservation, Series, Tally, TimestampFormat};
use mesh_core::target::Target;
use mesh_git::Freshness;
use mesh_git::numbers::{Source, Survey, SurveyOptions, survey};
use mesh_proto::{Number, NumberList, NumbersRequest, ReleaseNumberRequest, ReserveReply, ReserveRequest};
use serde::Serialize;

use crate::{Client, Result, git_problem};

pub(super) const NO_NODE: &str = "no node is running, so the mesh's reservations were not read";

#[derive(Debug, Clone, Default)]
pub struct NextOptions {
    /// Zero means one.
    pub count: u32,
    pub why: String,
    /// With no leader, gossip a number that may repeat.
    pub provisional: bool,
    pub fetch: bool,
}

/// What an answer about a series rests on.
#[derive(Debug, Clone, Serialize)]
pub struct Surveyed {
    pub series: String,
    pub outliers: Vec<String>,
    pub sources: Vec<Source>,
    /// What could not be read.
    pub gaps: Vec<String>,
    /// It seems to hold migrations, and `.mesh.toml` says nothing of their order.
    pub looks_ordered: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Reserved {
    /// The first of `numbers`.
    pub number: String,
    pub numbers: Vec<String>,
    pub provisional: bool,
    #[serde(flatten)]
    pub surveyed: Surveyed,
    #[serde(flatten)]
    pub freshness: Freshness,
}

#[derive(Debug, Clone, Serialize)]
pub struct Taken {
    /// `reserved` or `refused`.
    pub outcome: &'static str,
    pub number: String,
    pub provisional: bool,
    /// What has the number already. A refusal names nothing if the mesh has forgotten whom it gave it to.
    pub holders: Vec<Holder>,
    /// How many numbers beneath it `next` will now never give.
    pub skipped: u64,
    #[serde(flatten)]
    pub surveyed: Surveyed,
    #[serde(flatten)]
    pub freshness: Freshness,
}

#[derive(Debug, Clone, Serialize)]
pub struct NumbersListed {
    pub complete: bool,
    pub series: Vec<SeriesListed>,
    #[serde(flatten)]
    pub freshness: Freshness,
}

#[derive(Debug, Clone, Serialize)]
pub struct SeriesListed {
    #[serde(flatten)]
    pub surveyed: Surveyed,
    pub pattern: String,
    /// What `next` would give now; `None` once the range is used up.
    pub next: Option<String>,
    pub width: usize,
    pub holes: Vec<Hole>,
    pub duplicates: Vec<Duplicate>,
    pub unlanded: Vec<Holding>,
    /// Those that have not landed.
    pub reservations: Vec<Number>,
}

/// A series as git and the mesh have it together.
struct SeriesState {
    survey: Survey,
    mesh: NumberList,
    tally: Tally,
    surveyed: Surveyed,
}

impl Taken {
    pub fn is_refused(&self) -> bool {
        self.outcome == "refused"
    }
}

impl Client {
    /// Reserves numbers above every one that git or the mesh knows.
    pub fn next_number(&self, series: &str, options: &NextOptions) -> Result<Reserved> {
        self.next_number_above(series, None, options)
    }

    /// The same, and above all on `base`, which may be another than the usual one.
    pub(super) fn next_number_above(
        &self,
        series: &str,
        base: Option<String>,
        options: &NextOptions,
    ) -> Result<Reserved> {
        self.require_numbers(series)?;
        let survey = SurveyOptions { fetch: options.fetch, base, ..SurveyOptions::default() };
        let mut series_state = self.series_state(series, survey, true)?;
        let ReserveReply { numbers, provisional, .. } = match series_state.timestamps() {
            Some(format) => self.reserve_times(&mut series_state, format, options)?,
            None => self.reserve(&series_state, None, options)?,
        };
        let number = numbers.first().cloned().unwrap_or_default();
        let freshness = self.repo()?.freshness();
        Ok(Reserved { number, numbers, provisional, surveyed: series_state.surveyed, freshness })
    }

    /// What `count` new numbers would be now. It reserves nothing.
    pub(super) fn foresee_numbers(&self, series: &str, base: Option<String>, count: usize) -> Result<Vec<String>> {
        let state = self.series_state(series, SurveyOptions { base, ..SurveyOptions::default() }, self.node_is_up())?;
        let numbers = std::iter::successors(state.next_after(state.highest()), |last| state.next_after(*last));
        Ok(numbers.take(count).map(|number| state.tally.spell(number)).collect())
    }

    /// Gives up the reservation of `number`, which is not given out again. With `force`, it may be another session's.
    pub fn release_number(&self, series: &str, number: u64, force: bool) -> Result<Number> {
        let series = self.config()?.series_named(series).map_err(git_problem)?.name.clone();
        let request = ReleaseNumberRequest { caller: Some(self.caller()?), series, number, force };
        self.ask(async |node| node.release_number(request).await)
    }

    fn require_numbers(&self, series: &str) -> Result<()> {
        if self.config()?.series_named(series).map_err(git_problem)?.has_numbers() {
            return Ok(());
        }
        let hint = "make the revision with `alembic revision`; `meshctl number fix` chains it after the base's";
        Err(Problem::of(Code::NoNumbers, format!("the pattern of {series} has no {{n}}, so it has no numbers"), hint))
    }

    /// Reserves exactly `number`, unless something other than this checkout's own file has it.
    pub fn take_number(&self, series: &str, number: u64, options: &NextOptions) -> Result<Taken> {
        self.require_numbers(series)?;
        let series_state =
            self.series_state(series, SurveyOptions { fetch: options.fetch, ..SurveyOptions::default() }, true)?;
        let (lowest, highest) = series_state.tally.range;
        if !(lowest..=highest).contains(&number) {
            let message = format!("{number} is outside the range of {series}, {lowest} to {highest}");
            return Err(Problem::of(Code::OutOfRange, message, "choose another, or widen `range` in .mesh.toml"));
        }
        let reserved = reservations(&series_state.mesh).into_iter().filter(|held| held.number == number && !held.ours);
        let mut holders = series_state.survey.users_of(number);
        holders.extend(reserved.map(|held| Holder::Reservation { session: held.session, node: held.node }));
        let mut reply = ReserveReply::default();
        if holders.is_empty() {
            reply = self.reserve(&series_state, Some(number), options)?;
        }
        let is_ours = !reply.numbers.is_empty() || reply.holder.as_ref().is_some_and(|holder| holder.ours);
        let faster = reply.holder.filter(|holder| !holder.ours);
        holders.extend(faster.map(|Number { session, node, .. }| Holder::Reservation { session, node }));
        Ok(Taken {
            outcome: if is_ours { "reserved" } else { "refused" },
            number: series_state.tally.spell(number),
            provisional: reply.provisional,
            holders,
            skipped: if is_ours { number.saturating_sub(series_state.tally.floor).saturating_sub(1) } else { 0 },
            surveyed: series_state.surveyed,
            freshness: self.repo()?.freshness(),
        })
    }

    /// One series, or all. It asks the node only if one is running.
    pub fn list_numbers(&self, series: Option<&str>, options: &SurveyOptions) -> Result<NumbersListed> {
        series.into_iter().try_for_each(|series| self.require_numbers(series))?;
        let declared = self.config()?.series.iter().filter(|series| series.has_numbers()).map(|series| &*series.name);
        let names: Vec<&str> = series.map_or_else(|| declared.collect(), |name| vec![name]);
        let listed = names.into_iter().enumerate().map(|(position, name)| {
            let options = SurveyOptions { fetch: options.fetch && position == 0, ..options.clone() };
            self.series_state(name, options, self.node_is_up()).map(SeriesState::into_listing)
        });
        let series = listed.collect::<Result<Vec<_>>>()?;
        let complete = series.iter().all(|listed| listed.surveyed.gaps.is_empty());
        Ok(NumbersListed { complete, series, freshness: self.repo()?.freshness() })
    }

    /// Whatever git or a footprint shows to use `member`'s number for another entry.
    pub(super) fn other_users(&self, series: &str, member: &Member) -> Result<Vec<Holder>> {
        let mut survey = self.series_state(series, SurveyOptions::default(), true)?.survey;
        survey.sightings.retain(|sighting| sighting.member.entry != member.entry);
        Ok(survey.users_of(member.number))
    }

    fn series_state(&self, series: &str, options: SurveyOptions, asks_node: bool) -> Result<SeriesState> {
        let options = SurveyOptions { cache: self.cache(), progress: self.options.progress.clone(), ..options };
        let mut survey = survey(self.repo()?, series, &options).map_err(git_problem)?;
        let mut mesh = match asks_node {
            true => self.mesh_numbers(&survey.series, Vec::new())?,
            false => NumberList { gaps: vec![NO_NODE.to_owned()], ..NumberList::default() },
        };
        for footprint in &mesh.footprints {
            let location = if footprint.checkout.is_empty() { &footprint.branch } else { &footprint.checkout };
            let name = format!("{location} on {}", footprint.node);
            survey.add_footprint(&name, &footprint.paths);
            survey.add_branch_name(&name, &footprint.branch);
            let hides_members =
                |path: &String| (path == "." || path.ends_with('/')) && survey.series.pattern.member(path).is_none();
            let folded = footprint.paths.iter().find(|path| hides_members(path));
            mesh.gaps.extend(folded.map(|folder| format!("{name} has too many changes in {folder} to name them")));
        }
        let reserved = reservations(&mesh);
        let tally = survey.tally(&reserved);
        let unmarked = mesh.numbers.iter().filter(|held| held.state == "reserved");
        let landed: Vec<u64> =
            unmarked.filter_map(|held| held.number.parse().ok()).filter(|n| tally.landed.contains(n)).collect();
        // Another base may be a branch that never lands.
        if !landed.is_empty() && options.base.is_none() {
            self.mesh_numbers(&survey.series, landed)?;
        }
        let unreadable = survey.unreadable().into_iter().map(|(name, why)| format!("{name} was not read: {why}"));
        let surveyed = Surveyed {
            series: survey.series.name.clone(),
            outliers: tally.outliers.clone(),
            looks_ordered: survey.series.looks_ordered(),
            sources: survey.sources(asks_node.then_some(&reserved)),
            gaps: unreadable.chain(mesh.gaps.iter().cloned()).chain(self.repo()?.freshness().gap()).collect(),
        };
        Ok(SeriesState { survey, mesh, tally, surveyed })
    }

    /// What the mesh holds of a series. It is told which reserved numbers have `landed`.
    pub(super) fn mesh_numbers(&self, series: &Series, landed: Vec<u64>) -> Result<NumberList> {
        let folder = Some((&Target::folder(series.pattern.folder())).into());
        let request = NumbersRequest { caller: Some(self.caller()?), series: series.name.clone(), landed, folder };
        self.ask(async |node| node.numbers(request).await)
    }

    /// One at a time, since the number after a 59th second is no time. The mesh gives that one if another asked first.
    fn reserve_times(
        &self,
        state: &mut SeriesState,
        format: TimestampFormat,
        options: &NextOptions,
    ) -> Result<ReserveReply> {
        let wanted = options.count.max(1);
        if wanted > limits::NUMBERS_AT_ONCE {
            // For the node to refuse.
            return self.reserve(state, None, options);
        }
        let mut all = ReserveReply::default();
        while all.numbers.len() < wanted as usize {
            state.tally.floor = state.next_after(state.highest()).map_or(state.tally.range.1, |next| next - 1);
            let reply = self.reserve(state, None, &NextOptions { count: 1, ..options.clone() })?;
            let Some(number) = reply.numbers.first().and_then(|number| number.parse().ok()) else { break };
            state.tally.floor = number;
            all.provisional |= reply.provisional;
            if format.first_from(number) == number {
                all.numbers.extend(reply.numbers);
            }
        }
        Ok(all)
    }

    fn reserve(&self, series_state: &SeriesState, exact: Option<u64>, options: &NextOptions) -> Result<ReserveReply> {
        let request = ReserveRequest {
            caller: Some(self.caller()?),
            series: series_state.surveyed.series.clone(),
            from: exact.unwrap_or(series_state.tally.floor.saturating_add(1)),
            to: Some(series_state.tally.range.1),
            count: if exact.is_some() { 1 } else { options.count },
            width: series_state.tally.width.try_into().unwrap_or(u32::MAX),
            why: options.why.clone(),
            exact: exact.is_some(),
            provisional: options.provisional,
        };
        self.ask(async |node| node.reserve(request).await)
    }
}

impl SeriesState {
    /// How an ordered series spells times, if its latest entry is named by one.
    fn timestamps(&self) -> Option<TimestampFormat> {
        let counted =
            self.survey.sightings.iter().map(|sighting| &sighting.member).filter(|m| m.number <= self.tally.floor);
        TimestampFormat::of(&counted.max()?.digits).filter(|_| self.survey.series.is_ordered())
    }

    fn highest(&self) -> u64 {
        self.tally.floor.max(self.mesh.highest.unwrap_or(0))
    }

    /// `None` once the range is used up.
    fn next_after(&self, last: u64) -> Option<u64> {
        let lowest = last.checked_add(1)?;
        let time = |format: TimestampFormat| format.first_from(lowest.max(format.number_at(mesh_os::wall_time())));
        Some(self.timestamps().map_or(lowest, time)).filter(|next| *next <= self.tally.range.1)
    }

    fn into_listing(self) -> SeriesListed {
        let next = self.next_after(self.highest());
        let Self { survey, mesh, tally, surveyed } = self;
        let is_unlanded = |held: &Number| {
            held.state == "clashed" || held.number.parse().is_ok_and(|number| !tally.landed.contains(&number))
        };
        SeriesListed {
            surveyed,
            pattern: survey.series.pattern.as_str().to_owned(),
            next: next.map(|next| tally.spell(next)),
            reservations: mesh.numbers.into_iter().filter(is_unlanded).collect(),
            width: tally.width,
            holes: tally.holes,
            duplicates: tally.duplicates,
            unlanded: tally.unlanded,
        }
    }
}

/// The reservations that count. A provisional one does not if the ledger has given its number to someone else.
pub(super) fn reservations(mesh: &NumberList) -> Vec<Reservation> {
    let is_confirmed = |held: &Number| matches!(held.state.as_str(), "reserved" | "landed");
    let is_unopposed =
        |held: &Number| !mesh.numbers.iter().any(|other| is_confirmed(other) && other.number == held.number);
    let rightful =
        mesh.numbers.iter().filter(|held| is_confirmed(held) || (held.state == "provisional" && is_unopposed(held)));
    let reservation = |Number { number, session, node, ours, .. }: &Number| {
        Some(Reservation { number: number.parse().ok()?, session: session.clone(), node: node.clone(), ours: *ours })
    };
    rightful.filter_map(reservation).collect()
}
