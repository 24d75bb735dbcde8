//! A scenario's samples and verdicts, as Markdown. A ratio is taken round by round, so that a slow spell of the
//! machine falls on both of its sides.

use std::{collections::BTreeMap, fmt, time::Duration};

pub const OURS: &str = "Doorbuster";

pub struct Sample {
    pub value: f64,
    pub unit: &'static str,
    pub cost: Option<Cost>,
}

pub struct Cost {
    /// For each counted answer: the HTTP servers', Redis's and MySQL's.
    pub cpu_us: [f64; 3],
    pub p99_ms: f64,
    pub peak_mb: f64,
    /// The statuses of the answers that were not counted.
    pub others: Vec<u16>,
}

impl Sample {
    pub fn of(value: f64, unit: &'static str) -> Self {
        Self { value, unit, cost: None }
    }

    pub fn ms(time: Duration) -> Self {
        Self::of(time.as_secs_f64() * 1e3, " ms")
    }

    pub fn seconds(time: Duration) -> Self {
        Self::of(time.as_secs_f64(), " s")
    }
}

/// Which of a sample's figures is judged.
#[derive(Clone, Copy)]
pub enum By {
    Value,
    AllCpu,
    RedisCpu,
    MysqlCpu,
}

impl By {
    fn read(self, sample: &Sample) -> (f64, &'static str) {
        let [server, redis, mysql] = sample.cost.as_ref().map_or([f64::NAN; 3], |cost| cost.cpu_us);
        match self {
            By::Value => (sample.value, sample.unit),
            By::AllCpu => (server + redis + mysql, " µs"),
            By::RedisCpu => (redis, " µs"),
            By::MysqlCpu => (mysql, " µs"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
    None,
}

impl Goal {
    fn cells(self, figure: f64, unit: &str) -> String {
        let (words, bound, met) = match self {
            Goal::AtLeast(bound) => ("at least", bound, figure >= bound),
            Goal::AtMost(bound) => ("at most", bound, figure <= bound),
            Goal::None => return " | ".into(),
        };
        format!("{words} {bound}{unit} | {}", if met { "met" } else { "**short**" })
    }
}

pub const VERDICT_HEAD: &str =
    "| Measure | Doorbuster | Against | Ratio | Spread | Target | |\n|---|--:|--:|--:|--:|---|---|";
const SAMPLE_HEAD: &str = "| Run | Median | Spread | Rounds | Server µs | Redis µs | MySQL µs | p99 ms | Peak MB | Other answers |\n\
                           |---|--:|--:|--:|--:|--:|--:|--:|--:|---|";

#[derive(Default)]
pub struct Report {
    pub rows: Vec<(String, Vec<Sample>)>,
    /// Rows of a table under `VERDICT_HEAD`.
    pub verdicts: Vec<String>,
    pub failures: Vec<String>,
}

impl Report {
    /// Adds one round to the row of this name.
    pub fn add(&mut self, name: &str, sample: Sample) {
        match self.rows.iter_mut().find(|(row, _)| row == name) {
            Some((_, samples)) => samples.push(sample),
            None => self.rows.push((name.into(), vec![sample])),
        }
    }

    pub fn fail(&mut self, name: &str, error: &anyhow::Error) {
        self.failures.push(format!("**{name} failed:** {error:#}"));
    }

    /// Judges a row's median against a fixed bound. A row that failed or was left out gets no verdict.
    pub fn bound(&mut self, name: &str, goal: Goal) {
        let Some((rounds, unit)) = self.rounds(name, By::Value) else { return };
        let Spread { median, range } = Spread::of(rounds);
        self.verdicts.push(format!(
            "| {name} | {}{unit} | | | {range} | {} |",
            figure(median),
            goal.cells(median, unit)
        ));
    }

    /// Adds a figure that is taken once, and judges it.
    pub fn check(&mut self, name: &str, sample: Sample, goal: Goal) {
        self.add(name, sample);
        self.bound(name, goal);
    }

    /// Judges the first row divided by the second.
    pub fn ratio(&mut self, measure: &str, rows: [&str; 2], by: By, goal: Goal) {
        let [Some((ours, unit)), Some((theirs, _))] = rows.map(|name| self.rounds(name, by)) else { return };
        let Spread { median, range } = Spread::of(ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs));
        let [ours, theirs] = [ours, theirs].map(|rounds| figure(Spread::of(rounds).median));
        let (ratio, goal) = (figure(median), goal.cells(median, "×"));
        self.verdicts.push(format!("| {measure} | {ours}{unit} | {theirs}{unit} | {ratio}× | {range} | {goal} |"));
    }

    fn rounds(&self, name: &str, by: By) -> Option<(Vec<f64>, &'static str)> {
        let (_, samples) = self.rows.iter().find(|(row, _)| row == name)?;
        Some((samples.iter().map(|sample| by.read(sample).0).collect(), by.read(&samples[0]).1))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.rows.is_empty() {
            writeln!(out, "{SAMPLE_HEAD}")?;
        }
        for (name, samples) in &self.rows {
            let Spread { median, range } = Spread::of(samples.iter().map(|sample| sample.value));
            write!(out, "| {name} | {}{} | {range} | {} |", figure(median), samples[0].unit, samples.len())?;
            let costs: Vec<_> = samples.iter().filter_map(|sample| sample.cost.as_ref()).collect();
            for column in 0..5 {
                let cell =
                    |cost: &&Cost| [cost.cpu_us[0], cost.cpu_us[1], cost.cpu_us[2], cost.p99_ms, cost.peak_mb][column];
                let median = Spread::of(costs.iter().map(cell)).median;
                write!(out, " {} |", if median > 0.0 { figure(median) } else { String::new() })?;
            }
            let mut others = BTreeMap::<u16, usize>::new();
            costs.iter().flat_map(|cost| &cost.others).for_each(|status| *others.entry(*status).or_default() += 1);
            let others: Vec<_> = others.iter().map(|(status, count)| format!("{count} × {status}")).collect();
            writeln!(out, " {} |", others.join(", "))?;
        }
        if !self.verdicts.is_empty() {
            writeln!(out, "\n{VERDICT_HEAD}\n{}", self.verdicts.join("\n"))?;
        }
        self.failures.iter().try_for_each(|failure| writeln!(out, "\n{failure}"))
    }
}

pub struct Spread {
    pub median: f64,
    /// From the lowest round to the highest; empty for a single round.
    range: String,
}

impl Spread {
    pub fn of(rounds: impl IntoIterator<Item = f64>) -> Self {
        let mut rounds: Vec<_> = rounds.into_iter().collect();
        rounds.sort_by(f64::total_cmp);
        match rounds[..] {
            [] => Self { median: f64::NAN, range: String::new() },
            [only] => Self { median: only, range: String::new() },
            [low, .., high] => Self {
                median: rounds[(rounds.len() - 1) / 2].midpoint(rounds[rounds.len() / 2]),
                range: format!("{}–{}", figure(low), figure(high)),
            },
        }
    }
}

/// Three significant digits, which is more than a shared machine can promise.
pub fn figure(value: f64) -> String {
    if !value.is_normal() || value.fract() == 0.0 && value < 1000.0 {
        return value.to_string();
    }
    let magnitude = value.abs().log10().floor() as i32;
    if magnitude < 3 {
        return format!("{value:.*}", (2 - magnitude) as usize);
    }
    let step = 10f64.powi(magnitude - 2);
    thousands(((value / step).round() * step) as usize)
}

pub fn thousands(count: usize) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", thousands(count / 1000), count % 1000),
    }
}
