//! Functions by ranks, as an SVG.

use std::io::{self, Write};

use foldhash::HashMap;
use tison_profile::Activity;

use super::{BalanceReport, gap_notes};
use crate::markup::Escaped;

const MOST_FUNCTIONS: usize = 30;
/// With more members, a column shows the largest figure of several.
const MOST_COLUMNS: usize = 512;
const LABEL_LETTERS: usize = 40;
const LEFT: f64 = 320.0;
const GRID_WIDTH: f64 = 820.0;
const ROW_HEIGHT: f64 = 20.0;
const LINE_HEIGHT: f64 = 19.0;
const PAPER: [f64; 3] = [246.0, 244.0, 240.0];
/// Red and blue can be told apart with any common colour blindness.
const WORK: [f64; 3] = [190.0, 40.0, 20.0];
const WAITING: [f64; 3] = [30.0, 90.0, 170.0];

fn colour(strongest: [f64; 3], strength: f64) -> String {
    let [red, green, blue] =
        [0, 1, 2].map(|at| (PAPER[at] + (strongest[at] - PAPER[at]) * strength) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

pub(super) fn write(report: &BalanceReport, out: &mut impl Write) -> io::Result<()> {
    let (members, noun) = (&report.balance.members, report.noun());
    let mut functions: Vec<_> = report.functions().collect();
    functions.sort_by(|first, second| second.own.max.total_cmp(&first.own.max));
    functions.truncate(MOST_FUNCTIONS);
    functions.sort_by_key(|function| function.activity);
    let row_of: HashMap<_, _> =
        functions.iter().enumerate().map(|(row, it)| (it.function, row)).collect();
    let mut figures = vec![vec![0.0; members.len()]; functions.len()];
    for (column, member) in members.iter().enumerate() {
        for total in &member.totals {
            if let Some(&row) = row_of.get(&total.function) {
                figures[row][column] += total.own.period as f64;
            }
        }
    }
    let largest = functions.iter().map(|function| function.own.max).fold(1.0, f64::max);
    let span = members.len().div_ceil(MOST_COLUMNS).max(1);

    let event = &report.profile.events[report.balance.event].name;
    let mut captions = vec![format!(
        "{event} in each function itself. The darkest cell is {}.",
        report.amount(largest)
    )];
    captions.push("Red is computation. Blue is MPI, the OpenMP runtime or the system, which is mostly waiting.".into());
    captions.extend((span > 1).then(|| format!("A column shows the largest of {span} {noun}s.")));
    captions.extend(gap_notes(&report.profile.job));
    captions.extend(report.left_out_note());
    let top = 66.0 + LINE_HEIGHT * (captions.len() + 1) as f64;
    let (width, height) =
        (LEFT + GRID_WIDTH + 20.0, top + ROW_HEIGHT * functions.len() as f64 + 20.0);
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="system-ui,sans-serif" font-size="12" fill="#22252a">"##
    )?;
    writeln!(out, r##"<rect width="100%" height="100%" fill="#fdfcfa"/>"##)?;
    writeln!(
        out,
        r#"<text x="16" y="30" font-size="18" font-weight="600">Functions by {noun}</text>"#
    )?;
    for (line, caption) in captions.iter().enumerate() {
        writeln!(
            out,
            r#"<text x="16" y="{}">{}</text>"#,
            54.0 + LINE_HEIGHT * line as f64,
            Escaped(caption)
        )?;
    }

    let columns = members.len().div_ceil(span).max(1);
    let cell = (GRID_WIDTH / columns as f64).min(64.0);
    let x = |column: usize| LEFT + cell * column as f64;
    writeln!(
        out,
        r#"<text x="{}" y="{}" text-anchor="end" font-weight="600">{noun}</text>"#,
        LEFT - 10.0,
        top - 7.0
    )?;
    for column in (0..members.len().div_ceil(span))
        .step_by(((50.0 / cell).ceil() as usize).next_power_of_two())
    {
        let (middle, label) = (x(column) + cell / 2.0, report.label(&members[column * span]));
        writeln!(
            out,
            r#"<text x="{middle:.2}" y="{}" text-anchor="middle">{label}</text>"#,
            top - 7.0
        )?;
    }
    for (row, (function, figures)) in functions.iter().zip(&figures).enumerate() {
        let (y, name) = (top + ROW_HEIGHT * row as f64, report.names(function).0);
        let cut = name
            .char_indices()
            .nth(LABEL_LETTERS)
            .map_or(name.into(), |(end, _)| format!("{}…", &name[..end]));
        let (name, base) = (Escaped(name), y + 14.0);
        writeln!(
            out,
            r#"<text x="{}" y="{base}" text-anchor="end"><title>{name}</title>{}</text>"#,
            LEFT - 10.0,
            Escaped(&cut)
        )?;
        let strongest = if function.activity == Activity::Computation { WORK } else { WAITING };
        for (column, figures) in figures.chunks(span).enumerate() {
            let (within, &figure) =
                figures.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).unwrap_or((0, &0.0));
            let member = &members[column * span + within];
            writeln!(
                out,
                r#"<rect x="{:.2}" y="{y}" width="{:.2}" height="{}" fill="{}"><title>{noun} {} ({}): {} in {}</title></rect>"#,
                x(column),
                if cell > 6.0 { cell - 1.0 } else { cell },
                ROW_HEIGHT - 1.0,
                colour(strongest, figure / largest),
                report.label(member),
                Escaped(&member.place),
                report.amount(figure),
                Escaped(&cut),
            )?;
        }
    }
    writeln!(out, "</svg>")
}
