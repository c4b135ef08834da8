//! Two bar charts, side by side, as SVG.

use super::compare::{Row, figure};

const PANEL: usize = 400;
const LABEL: usize = 90;
const LONGEST_BAR: f64 = 230.0;
const ROW: usize = 30;

pub fn svg(rows: &[Row]) -> String {
    let gateways = &rows[1..];
    let latency = panel(0, "Added µs a call (less is better)", gateways, |row| row.added[0]);
    let rate = panel(PANEL, "Calls a second, 64 in flight", gateways, |row| row.rates[1]);
    let (width, height) = (2 * PANEL, 55 + ROW * gateways.len());
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\">\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>\n{latency}{rate}</svg>\n"
    )
}

fn panel(left: usize, title: &str, rows: &[Row], value: fn(&Row) -> f64) -> String {
    let (most, x) = (rows.iter().map(value).fold(0.0, f64::max), left + LABEL);
    let bars = rows.iter().enumerate().map(|(index, row)| {
        let (top, length) = (42 + ROW * index, (LONGEST_BAR * value(row) / most).max(1.0));
        let colour = if row.name == "kitbag" { "#1f6feb" } else { "#9aa4b2" };
        let (name, middle) = (row.name.replace('&', "&amp;").replace('<', "&lt;"), top + 15);
        format!(
            "<text x=\"{}\" y=\"{middle}\" text-anchor=\"end\">{name}</text>\
             <rect x=\"{x}\" y=\"{top}\" width=\"{length:.1}\" height=\"20\" fill=\"{colour}\"/>\
             <text x=\"{:.1}\" y=\"{middle}\">{}</text>\n",
            x - 8,
            x as f64 + length + 6.0,
            figure(value(row))
        )
    });
    format!(
        "<text x=\"{x}\" y=\"26\" font-weight=\"bold\">{title}</text>\n{}",
        bars.collect::<String>()
    )
}
