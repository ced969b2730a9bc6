//! `top` in a real terminal.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{figures, is_running, phases, share, target_of};
use crate::support::{Scratch, tool};
use crate::terminal::Terminal;

/// The number of samples that the window's name stands beside.
fn samples(screen: &str) -> u64 {
    let line = screen.lines().find(|line| line.contains("Window:")).unwrap_or_default();
    let before = line.split(" samples").next().unwrap();
    before.rsplit(' ').next().unwrap().parse().unwrap_or(0)
}

#[test]
fn keys_switch_among_windows_that_each_show_a_change_of_phase() {
    let scratch = phases();
    let Some(terminal) = Terminal::open(&scratch, 80, 24) else { return };
    terminal.run("$TISON top -K -d 0.2 -- ./phases");
    let screen = terminal.wait_until("early", |it| share(it, "early") > 80.0 && samples(it) > 200);
    for expected in ["Window: recent", "decaying", "0 lost", "own CPU"] {
        assert!(screen.contains(expected) && !screen.contains("has started"), "{screen}");
    }

    fs::write(scratch.path("late"), "").unwrap();
    terminal.press(&["z"]);
    let is_late = |screen: &str| share(screen, "late") > 80.0 && !screen.contains("early");
    terminal.wait_until("late alone", |it| it.contains("last interval") && is_late(it));
    terminal.press(&["Z"]);
    terminal.wait_until("early to fade", |it| {
        it.contains("Window: recent") && share(it, "late") > 80.0 && share(it, "early") < 3.0
    });
    terminal.press(&["w"]);
    let screen = terminal.wait_for("Window: since start");
    assert!(share(&screen, "early") * samples(&screen) as f64 > 100.0 * 150.0, "{screen}");
    terminal.press(&["z"]);
    terminal.wait_for("Window: last interval");
    terminal.press(&["z"]);
    terminal.wait_for("Window: since start");

    fs::write(scratch.path("end"), "").unwrap();
    let screen = terminal.wait_for("The command has exited with status 3");
    assert!(screen.contains("target exited") && share(&screen, "late") > 0.0, "{screen}");
    terminal.press(&["q"]);
    assert_eq!(terminal.wait_restored(), 3);
    assert!(terminal.screen().contains("phases has started"));
}

#[test]
fn the_hot_line_is_found_and_any_size_and_ctrl_c_are_handled() {
    let scratch = phases();
    let Some(terminal) = Terminal::open(&scratch, 100, 30) else { return };
    terminal.run(r"$TISON top -g --no-children -d 0.1 -s comm,sym -- ./phases $'\e]2;owned\a'");
    let screen = terminal.wait_until("early", |it| share(it, "early") > 50.0 && samples(it) > 50);
    assert!(screen.contains(r"\x1b]2;owned"), "{screen}");
    assert_ne!(terminal.variable("pane_title"), "owned");
    terminal.press(&["Home", "a"]);
    terminal.wait_for("the early line");

    for (columns, lines) in [(8, 2), (1, 1), (60, 12)] {
        terminal.resize(columns, lines);
        terminal.press(&["Down"]);
    }
    terminal.wait_until("a refresh", |it| it.lines().count() == 12 && it.contains("own CPU"));
    terminal.resize(100, 30);
    terminal.wait_until("more samples", |it| samples(it) > samples(&screen));
    terminal.press(&["C-c"]);
    assert_eq!(terminal.wait_restored(), 0);
    assert!(!is_running(target_of(&screen)));
}

#[test]
fn a_paused_window_is_saved_with_its_shares() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    fs::write(scratch.path("top-1.data"), "mine").unwrap();
    let Some(terminal) = Terminal::open(&scratch, 100, 30) else { return };
    terminal.run("$TISON top -g -K -d 0.1 -- ./split 20000");
    terminal.wait_until("names", |screen| samples(screen) > 200 && !screen.contains("[loading"));
    terminal.press(&["p"]);
    let recent = terminal.wait_for("paused");
    terminal.press(&["S"]);
    let later = terminal.wait_for("Saved top-2.data");
    assert_eq!(samples(&later), samples(&recent));
    terminal.press(&["w"]);
    let all = terminal.wait_for("since start");
    terminal.press(&["S", "p"]);
    terminal.wait_until("more", |it| !it.contains("paused") && samples(it) > samples(&all));
    terminal.press(&["q"]);
    assert_eq!(terminal.wait_restored(), 0);

    assert_eq!(fs::read(scratch.path("top-1.data")).unwrap(), b"mine");
    let report = ["report", "--stdio", "-g", "none", "-s", "sym", "-i"];
    for (file, screen, is_decayed) in [("top-2.data", &recent, true), ("top-3.data", &all, false)] {
        assert_eq!(scratch.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let arguments = [&report[..], &[file]].concat();
        let ours = scratch.tison(&arguments).success();
        assert_eq!(ours.contains("(decayed)"), is_decayed, "{ours}");
        let theirs = tool("perf").map(|perf| scratch.run(perf, &arguments).success());
        for text in [ours].into_iter().chain(theirs) {
            assert!(share(&text, "heavy") > 50.0, "{text}");
            for function in ["heavy", "light", "spin"] {
                assert_eq!(figures(&text, function), figures(screen, function), "{text}{screen}");
            }
        }
    }
    let listed = scratch.tison(&["script", "-G", "-F", "tid", "-i", "top-3.data"]).success();
    assert_eq!(listed.lines().count() as u64, samples(&all));
    let listing = scratch.tison(&["annotate", "--stdio", "-i", "top-2.data", "spin"]).success();
    assert!(listing.contains("sink += step"), "{listing}");
}
