//! `Ljava/lang/String;charAt(I)C`, as perf's JVMTI agent writes it into a jitdump file.

/// As perf prints it: with parameters, and without the return type.
pub(super) fn demangle(name: &str) -> Option<String> {
    let (class, rest) = name.strip_prefix('L')?.split_once(';')?;
    let (method, rest) = rest.split_once('(')?;
    let (mut encoded, returned) = rest.split_once(')')?;
    if !matches!(first_type(returned)?, (_, "")) {
        return None;
    }
    let mut parameters = Vec::new();
    while !encoded.is_empty() {
        let (parameter, rest) = first_type(encoded)?;
        parameters.push(parameter);
        encoded = rest;
    }
    let dot = if method.starts_with('<') { "" } else { "." };
    Some(format!("{}{dot}{method}({})", class.replace('/', "."), parameters.join(", ")))
}

/// The type that `encoded` starts with, and what follows it.
fn first_type(encoded: &str) -> Option<(String, &str)> {
    let element = encoded.trim_start_matches('[');
    let (code, rest) = element.split_at_checked(1)?;
    let (name, rest) = match code {
        "B" => ("byte", rest),
        "C" => ("char", rest),
        "D" => ("double", rest),
        "F" => ("float", rest),
        "I" => ("int", rest),
        "J" => ("long", rest),
        "L" => rest.split_once(';')?,
        "S" => ("short", rest),
        "V" => ("void", rest),
        "Z" => ("boolean", rest),
        _ => return None,
    };
    Some((name.replace('/', ".") + &"[]".repeat(encoded.len() - element.len()), rest))
}
