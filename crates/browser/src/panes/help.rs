//! The keys, in words.

/// Sections, each with its keys.
pub const HELP: &[(&str, &[(&str, &str)])] = &[
    (
        "Everywhere",
        &[
            ("↑ ↓ j k", "Move; also PgUp, PgDn, Home and End"),
            ("a", "Annotate the selected function: its source and instructions"),
            ("c", "Its callers and callees"),
            ("f", "The flame graph"),
            ("/", "Search; n and N go on in the flame graph and in annotation"),
            ("t d", "Zoom into the selection's busiest thread, or its module; or out"),
            ("T r", "List the threads, or the ranks of a job, to zoom into one"),
            ("F", "Shares of all samples, or of those in the zoom and the filters"),
            ("Tab", "The next event; Shift-Tab for the one before"),
            ("i", "The summary: what the profile cannot show, and why"),
            ("Esc ←", "Back one step: out of a search, a pane or a zoom"),
            ("q", "Close the pane, or quit from the table; Ctrl-C quits at once"),
        ],
    ),
    (
        "Table",
        &[
            ("Enter +", "Open or close a call tree, or a branch; also → and ←"),
            ("< >", "Open the tree of the entry's callers (←), or its callees (→)"),
            ("e E C", "Open all of this entry; open everything; close everything"),
            ("s 1-9", "Sort by the next column, or by that one"),
            ("█ ░", "The bar is solid for Self, and shaded up to Total"),
        ],
    ),
    (
        "Flame graph",
        &[
            ("← ↓ ↑ →", "To a neighbour, the heaviest callee, or the caller"),
            ("Enter Esc", "Zoom into the frame, and out"),
            ("< >", "Start from the leaves, or from the root"),
        ],
    ),
    (
        "Annotation",
        &[
            ("H", "To the hottest line"),
            ("Tab", "To the next hottest; Shift-Tab goes back"),
            ("Enter →", "Follow a jump or a call; Esc returns"),
            ("o", "Other code of this function: an overload, a build, an inlined copy"),
            ("s", "Source with instructions, source alone, or instructions alone"),
        ],
    ),
    ("Ranks", &[("Enter", "Zoom into the rank"), ("v", "List functions, or ranks")]),
];
