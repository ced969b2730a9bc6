//! Where `cpp_demangle` prints a name otherwise than GNU's demangler does.

const REPLACEMENTS: [(&str, &str); 7] = [
    ("std::nullptr_t", "decltype(nullptr)"),
    // An empty parameter pack leaves its comma and its qualifiers behind.
    (", &&)", ")"),
    ("(&&)::", "()::"),
    (", , ", ", "),
    (", >", ">"),
    ("<, ", "<"),
    (", )", ")"),
];

pub(super) fn as_gnu_spells(mut name: String) -> String {
    drop_method_qualifiers(&mut name);
    respell_literal_operator(&mut name);
    respell_standard_classes(&mut name);
    if !name.contains(['<', '(']) {
        return name;
    }
    for (ours, theirs) in REPLACEMENTS {
        if name.contains(ours) {
            name = name.replace(ours, theirs);
        }
    }
    respell_integers(&mut name);
    move_qualifiers_out_of_scopes(&mut name);
    respell_function_arguments(&mut name);
    name
}

fn drop_method_qualifiers(name: &mut String) {
    // A thunk keeps them with its parameters.
    if name.contains(" thunk to ") || name.starts_with("transaction clone") {
        return;
    }
    for qualifier in [" &&", " &", " volatile", " const"] {
        // A conversion operator's type may end the same way.
        if let Some(bare) = name
            .strip_suffix(qualifier)
            .filter(|bare| bare.ends_with("operator()") || !bare.contains("operator "))
        {
            name.truncate(bare.len());
        }
    }
}

/// `operator_km::operator ""` is `operator"" _km`.
fn respell_literal_operator(name: &mut String) {
    if let Some((head, rest)) = name.split_once("::operator \"\"")
        && let Some((scope, suffix)) = head.rsplit_once("operator")
    {
        *name = format!("{scope}operator\"\" {suffix}{rest}");
    }
}

/// The classes that the mangling abbreviates are short, but for their constructors and destructors.
fn respell_standard_classes(name: &mut String) {
    if !name.contains("stream") && !name.contains("std::string::") {
        return;
    }
    for class in ["istream", "ostream", "iostream", "string"] {
        let allocator = if class == "string" { ", std::allocator<char>" } else { "" };
        let short = format!("std::{class}");
        let long = format!("std::basic_{class}<char, std::char_traits<char>{allocator} >");
        if class != "string" {
            *name = name.replace(&format!("{long} >"), &format!("{short}>")).replace(&long, &short);
        }
        for tilde in ["", "~"] {
            for own in [class, &format!("basic_{class}")] {
                let whole = format!("{long}::{tilde}basic_{class}");
                *name = name.replace(&format!("{short}::{tilde}{own}"), &whole);
            }
        }
    }
}

/// `(unsigned long)8` is `8ul`.
fn respell_integers(name: &mut String) {
    const SUFFIXES: [(&str, &str); 5] = [
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ];
    for (cast, suffix) in SUFFIXES {
        for start in positions_from_end(name, cast) {
            let value = start + cast.len();
            let digits =
                name[value..].bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-'));
            let end = value + digits.count();
            if end > value {
                name.insert_str(end, suffix);
                name.replace_range(start..value, "");
            }
        }
    }
}

/// `Graph const::Node*` is `Graph::Node const*`.
fn move_qualifiers_out_of_scopes(name: &mut String) {
    for qualifier in ["*", "&&", "&", " const"] {
        for start in positions_from_end(name, &format!("{qualifier}::")) {
            // That of a method is in its place: `f() const::local`.
            if name[..start].ends_with([')', ' ']) {
                continue;
            }
            let scope = start + qualifier.len();
            let end = if name[scope..].starts_with("::*") {
                scope + "::*".len()
            } else {
                scope + first_outside_brackets(name[scope..].bytes(), b"<({", b">)}", b" ,*&")
            };
            name.insert_str(end, qualifier);
            name.replace_range(start..scope, "");
        }
    }
}

/// Template arguments that end in parameters: a function's type, or its address.
fn respell_function_arguments(name: &mut String) {
    let mut limit = name.len();
    while let Some(open) = name[..limit].rfind('(') {
        limit = open;
        let before = &name[..open];
        if !before.ends_with(|last: char| last.is_alphanumeric() || "_>".contains(last))
            || ["decltype", "operator", "noexcept"].iter().any(|word| before.ends_with(word))
        {
            continue;
        }
        let close = open + 1 + first_outside_brackets(name[open + 1..].bytes(), b"(", b")", b"");
        let is_const = name[close..].starts_with(") const");
        let end = close + if is_const { ") const".len() } else { 1 };
        if !name.get(end..).is_some_and(|rest| rest.starts_with([',', '>'])) {
            continue;
        }
        let size = first_outside_brackets(before.bytes().rev(), b">)}", b"<({", b",");
        let argument = before[open - size..].trim_start();
        let start = open - argument.len();
        if !argument.starts_with('&') {
            name.insert(open, ' ');
        } else if argument.contains("::") && !argument.ends_with('>') && !is_const {
            name.replace_range(open..end, "");
        } else {
            name.insert(end, ')');
            name.insert(start + 1, '(');
            limit += 1;
        }
    }
}

/// In this order, an edit at one position leaves those to come valid.
fn positions_from_end(name: &str, pattern: &str) -> Vec<usize> {
    name.rmatch_indices(pattern).map(|(at, _)| at).collect()
}

/// How many bytes come before one of `stops`, or before a bracket that closes none of theirs.
fn first_outside_brackets(
    bytes: impl Iterator<Item = u8>,
    opening: &[u8],
    closing: &[u8],
    stops: &[u8],
) -> usize {
    let mut depth = 0;
    let is_inside = |byte: &u8| {
        depth += i32::from(opening.contains(byte)) - i32::from(closing.contains(byte));
        depth > 0 || (depth == 0 && !stops.contains(byte))
    };
    bytes.take_while(is_inside).count()
}
