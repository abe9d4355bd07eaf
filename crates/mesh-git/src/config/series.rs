//! The `[series.NAME]` tables of `.mesh.toml`.

use mesh_core::series::{Kind, PatternError, Series, SeriesPattern};

use super::keys::{KnownKeys, Section};
use super::read::{Problem, Setting, example, whole};

/// A series with a mistake does not spoil the others, so its problem goes to `problems`.
pub(super) fn read_all(parent: &Setting, problems: &mut Vec<Problem>) -> Result<Vec<Series>, Problem> {
    let table = parent.item.as_table_like().ok_or_else(|| parent.must_be("a table for each series"))?;
    let mut all: Vec<Series> = Vec::new();
    for named in Setting::all(table) {
        if all.iter().any(|earlier| earlier.name.eq_ignore_ascii_case(named.key)) {
            let message = format!("the series `{}` is declared twice", named.key);
            problems.push(named.problem(message, "remove or rename one"));
            continue;
        }
        match read(&named, problems) {
            Ok(series) => all.push(series),
            Err(problem) => problems.push(problem),
        }
    }
    Ok(all)
}

fn read(named: &Setting, problems: &mut Vec<Problem>) -> Result<Series, Problem> {
    let incomplete = || named.problem(format!("the series `{}` has no pattern", named.key), &example("series"));
    let (settings, strays): (Vec<_>, Vec<_>) = Setting::all(named.item.as_table_like().ok_or_else(incomplete)?)
        .partition(|setting| KnownKeys::ALL.contains(Section::Series, setting.key));
    problems.extend(strays.iter().map(|stray| stray.unknown(Section::Series)));
    let find = |key| settings.iter().find(|setting| setting.key == key);

    let mut series = Series::new(named.key, SeriesPattern::default());
    series.kind = find("kind").map(kind).transpose()?;
    series.ordered = find("ordered").map(Setting::flag).transpose()?;
    series.regenerate = find("regenerate").map(Setting::text).transpose()?;
    series.branches = find("branches").map(|branches| pattern(branches, SeriesPattern::parse)).transpose()?;

    let needs_number = series.kind != Some(Kind::Alembic) || series.is_ordered();
    match find("pattern") {
        Some(files) if needs_number => series.pattern = pattern(files, SeriesPattern::parse)?,
        Some(files) => series.pattern = pattern(files, SeriesPattern::parse_with_optional_number)?,
        None if series.branches.is_some() && !series.has_order() => {}
        None => {
            // An unknown key may be what stands for the pattern.
            let mut problem = incomplete();
            problem.is_unknown_key = !strays.is_empty();
            return Err(problem);
        }
    }

    if let Some(range) = find("range") {
        series.range = range.range()?;
    }
    if let Some(gap) = find("max_gap") {
        let number = gap.item.as_value().and_then(whole).filter(|&gap| gap > 0);
        series.max_gap = number.ok_or_else(|| gap.must_be("a number above 0"))?;
    }
    if let Some(baseline) = find("baseline") {
        series.baseline = baseline.texts()?.into_iter().collect();
    }
    Ok(series)
}

fn pattern(
    setting: &Setting,
    parse: fn(&str) -> Result<SeriesPattern, PatternError>,
) -> Result<SeriesPattern, Problem> {
    parse(&setting.text()?).map_err(|error| setting.problem(error, &example(setting.key)))
}

fn kind(setting: &Setting) -> Result<Kind, Problem> {
    let typed = setting.text()?;
    let found = Kind::ALL.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(&typed));
    found.ok_or_else(|| setting.must_be("\"django\" or \"alembic\"; other tools need only ordered = true"))
}
