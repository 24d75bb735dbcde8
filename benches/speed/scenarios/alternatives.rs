//! The two usual ways to guard or spread one item's stock, beside Doorbuster: 800 units, and buyers who try once.

use anyhow::{Result, ensure};

use crate::{
    baselines::{Baseline, Flow, Kind},
    bench::Bench,
    crowd::{Crowd, SALE},
    fleet::Fleet,
    load::{Generator, Outcome},
    report::{OURS, Report, Sample, thousands},
};

const UNITS: usize = 800;

pub fn lock(bench: &Bench, report: &mut Report) -> Result<()> {
    let rivals = [("Lock, tried once", Flow::Lock { wait: false }), ("Lock, waited for", Flow::Lock { wait: true })];
    compare(bench, report, &rivals, &[5000])
}

/// A crowd far larger than the stock empties every node, so a crowd of the stock's size is tried too.
pub fn split(bench: &Bench, report: &mut Report) -> Result<()> {
    compare(bench, report, &[("Split 4 × 200", Flow::Split)], &[UNITS, 5000])
}

fn compare(bench: &Bench, report: &mut Report, rivals: &[(&str, Flow)], crowds: &[usize]) -> Result<()> {
    for &buyers in crowds {
        for round in 0..bench.options.rounds as usize {
            let requests = Crowd::ACCEPTED.purchases(round * buyers..(round + 1) * buyers);
            let mut note = |name: &str, (rate, outcome): (Sample, Outcome), left: usize| {
                let (name, sold) = (format!("{name}, {} buyers", thousands(buyers)), outcome.count(&[202]));
                ensure!(sold + left == UNITS, "{name}: {sold} units were sold and {left} are left");
                let last_sale =
                    outcome.answers.iter().rfind(|answer| answer.status == 202).map(|answer| answer.received);
                report.add(&format!("{name}: answers"), rate);
                let selling_rate = last_sale.map_or(0.0, |time| sold as f64 / time.as_secs_f64());
                report.add(&format!("{name}: units sold"), Sample::of(selling_rate, "/s"));
                report.add(
                    &format!("{name}: refused while stock remained"),
                    Sample::of(refused_early(&outcome, left), ""),
                );
                report.add(&format!("{name}: units stranded"), Sample::of(left as f64, ""));
                Ok(())
            };

            let fleet = Fleet::selling(bench, 1, &Crowd::ACCEPTED.sale(UNITS))?;
            let mut generator = fleet.connect(256)?;
            let ours = fleet
                .meter()
                .rate(&[202, 409], || fleet.tally(generator.send_all(requests.iter())?).only(&[202, 409]))?;
            fleet.close()?;
            note(OURS, ours, fleet.admin().stock(SALE, "available")?[0] as usize)?;
            drop(fleet);

            for &(name, flow) in rivals {
                let baseline = Baseline::start(bench, Kind::Actix(flow), UNITS)?;
                let mut generator = Generator::connect(&[baseline.address()], 256)?;
                let theirs =
                    baseline.meter().rate(&[202, 409], || generator.send_all(requests.iter())?.only(&[202, 409]))?;
                let left = baseline.close(theirs.1.count(&[202]))?;
                note(name, theirs, left)?;
            }
        }
    }
    Ok(())
}

/// A lower bound that needs no look inside: a unit was left at the end, or went to someone who asked after the refusal.
fn refused_early(outcome: &Outcome, left: usize) -> f64 {
    let with = |status| outcome.answers.iter().filter(move |answer| answer.status == status);
    let last_winner_asked = with(202).map(|answer| answer.sent).max().unwrap_or_default();
    with(409).filter(|refusal| left > 0 || refusal.received < last_winner_asked).count() as f64
}
