//! A replay as one HTML file, which loads nothing and runs nothing.

use anyhow::Result;
use maud::{DOCTYPE, PreEscaped, html};
use plotters::prelude::*;

use super::{
    Run,
    summary::{Summary, User},
};

const POINTS: usize = 400;
const INK: RGBColor = RGBColor(37, 99, 180);
const STYLE: &str = "body { font: 15px/1.5 system-ui, sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em; color: #222; background: #fff }
table { border-collapse: collapse } td, th { padding: 2px 12px; text-align: right; border-bottom: 1px solid #ddd }
td:first-child, th:first-child { text-align: left } svg { max-width: 100%; height: auto }
.bar { background: #2563b4; height: 12px }";

pub fn draw(summary: &Summary, runs: &[Run]) -> Result<String> {
    let busy =
        over_time(runs, |run| (run.start, run.end, 100.0 * run.job.procs as f64 / summary.procs as f64));
    let waiting = over_time(runs, |run| (run.job.submit, run.start, 1.0));
    let mut waits: Vec<u64> = runs.iter().map(Run::wait).collect();
    waits.sort_unstable();
    let percentile = |at: usize| {
        (100.0 * at as f64 / POINTS as f64, waits[(waits.len() - 1) * at / POINTS] as f64 / 3600.0)
    };
    let charts = [
        ("Utilisation", chart(&busy, "Days", "Percent of processors")?),
        ("Jobs waiting", chart(&waiting, "Days", "Jobs")?),
        (
            "Waits",
            chart(
                &Vec::from_iter((0..=POINTS).map(percentile)),
                "Percent of jobs",
                "Wait in hours, at most",
            )?,
        ),
    ];
    let largest = summary.users.first().map_or(1.0, |user| user.share);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { "Qorum replay" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "Qorum replay" }
                table { @for (name, figure) in summary.figures() { tr { td { (name) } td { (figure) } } } }
                @for (why, count) in &summary.left_out { p { (count) " " (why) } }
                @for (title, svg) in charts { h2 { (title) } (PreEscaped(svg)) }
                h2 { "Shares" }
                table {
                    tr { th { "User" } th {} @for title in User::TITLES { th { (title) } } }
                    @for user in &summary.users {
                        tr {
                            td { (user.name) }
                            td { div.bar style={ "width: " ((200.0 * user.share / largest) as u32) "px" } {} }
                            @for figure in user.figures() { td { (figure) } }
                        }
                    }
                }
            }
        }
    };
    Ok(page.into_string())
}

/// By days from the first submission: the mean sum of what each run adds between two times.
fn over_time(runs: &[Run], span: impl Fn(&Run) -> (i64, i64, f64)) -> Vec<(f64, f64)> {
    let first = runs[0].job.submit;
    let step = runs.iter().map(|run| run.end - first).max().unwrap_or(1) as f64 / POINTS as f64;
    let mut sums = [0.0; POINTS];
    for (from, until, amount) in runs.iter().map(span) {
        let [from, until] = [from, until].map(|time| (time - first) as f64 / step);
        for (at, sum) in sums.iter_mut().enumerate().take(until.ceil() as usize).skip(from as usize) {
            *sum += amount * (until.min(at as f64 + 1.0) - from.max(at as f64));
        }
    }
    sums.into_iter().enumerate().map(|(at, sum)| (at as f64 * step / 86_400.0, sum)).collect()
}

/// SVG. No text of a user's goes into it.
fn chart(points: &[(f64, f64)], across: &str, up: &str) -> Result<String> {
    // An axis of fractions needs the C library's mathematics, which every command would then load.
    const PARTS: f64 = 1e6;
    let points: Vec<_> = points.iter().map(|(x, y)| ((x * PARTS) as i64, (y * PARTS) as i64)).collect();
    let most = |of: fn(&(i64, i64)) -> i64| {
        points.iter().map(of).max().filter(|most| *most > 0).unwrap_or(PARTS as i64)
    };
    let label = |parts: &i64| (*parts as f64 / PARTS).to_string();
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (880, 280)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .x_label_area_size(44)
            .y_label_area_size(64)
            .build_cartesian_2d(0..most(|point| point.0), 0..most(|point| point.1))?;
        let font = ("sans-serif", 16);
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .label_style(font)
            .y_labels(6)
            .x_label_formatter(&label)
            .y_label_formatter(&label)
            .x_desc(across)
            .y_desc(up)
            .draw()?;
        chart.draw_series(AreaSeries::new(points.iter().copied(), 0, INK.mix(0.25)).border_style(INK))?;
        area.present()?;
    }
    Ok(svg)
}
