//! What all views of a profile must agree on, tried on recordings whose every sample is known.

mod inferred;
mod limits;
mod made_up;
mod names;
mod size;

use roxmltree::{Document, Node};

/// The titles of an SVG's frames, as in `main (3 samples, 75.00%)`.
fn titles(svg: &str) -> Vec<String> {
    let document = Document::parse(svg).unwrap();
    let titles = document.descendants().filter(|node| node.has_tag_name("title"));
    titles.map(|title| title.text().unwrap().to_owned()).collect()
}

/// The text that stands above an SVG's frames.
fn heading(svg: &str) -> String {
    let document = Document::parse(svg).unwrap();
    let heading = document.descendants().find(|node| node.attribute("id") == Some("heading"));
    let texts = heading.unwrap().descendants().filter(Node::is_text);
    let words = texts.flat_map(|node| node.text().unwrap().split_whitespace());
    words.collect::<Vec<_>>().join(" ")
}
