//! The headline rates as an SVG bar chart, a panel for each scenario, readable on a light or a dark page.

use crate::report::{OURS, Report, Spread, figure};

const WIDTH: usize = 760;
const LABEL_WIDTH: usize = 210;
const LONGEST_BAR: f64 = 460.0;
const ROW: usize = 26;
const STYLE: &str = "text{font:14px system-ui,sans-serif;fill:#1f2328}.title{font-weight:600}\
                     .page{fill:#fff}.ours{fill:#d9480f}.other{fill:#9aa4af}\
                     @media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}.other{fill:#59636e}}";

/// Each panel has its own scale.
pub fn draw(panels: &[(&str, Report)]) -> String {
    let mut shapes = String::new();
    let mut y = 0;
    for (title, report) in panels {
        y += ROW + 8;
        shapes += &format!("<text class=\"title\" x=\"16\" y=\"{y}\">{title}</text>\n");
        let rates = report.rows.iter().filter(|(_, samples)| samples[0].cost.is_some());
        let rates: Vec<_> =
            rates.map(|(name, samples)| (name, Spread::of(samples.iter().map(|sample| sample.value)).median)).collect();
        let highest = rates.iter().map(|(_, rate)| *rate).fold(0.0, f64::max);
        for (name, rate) in rates {
            y += ROW;
            let class = if name == OURS { "ours" } else { "other" };
            let (top, length) = (y - 14, (rate / highest * LONGEST_BAR).ceil() as usize);
            shapes += &format!(
                "<text x=\"16\" y=\"{y}\">{name}</text>\
                 <rect class=\"{class}\" x=\"{LABEL_WIDTH}\" y=\"{top}\" width=\"{length}\" height=\"18\" rx=\"2\"/>\
                 <text x=\"{}\" y=\"{y}\">{}/s</text>\n",
                LABEL_WIDTH + length + 8,
                figure(rate),
            );
        }
    }
    let height = y + ROW;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" role=\"img\">\n\
         <title>Doorbuster's rates beside its baselines</title>\n<style>{STYLE}</style>\n\
         <rect class=\"page\" width=\"100%\" height=\"100%\"/>\n{shapes}</svg>\n"
    )
}
