//! What went into one file of a live recording, and the names that the file needs.

use std::sync::Arc;

use foldhash::HashMap;
use tison_format::Header;
use tison_format::trailer::Trailer;
use tison_profile::{Location, Privilege, Quality, Share, Unnamed, Weight};
use tison_symbolize::{HeadStart, HotCode, KeptFiles, Namer, Options, Site, in_own_pool};

/// A file's worth of records, whose addresses have no names yet.
pub struct Transcript {
    /// The counts of samples and of trouble.
    pub quality: Quality,
    /// The times of the first and the last sample.
    pub time_range: Option<(u64, u64)>,
    /// Where the files of a series share their open debug files.
    pub kept_files: Option<KeptFiles>,
    header: Arc<Header>,
    /// Each distinct place in code, and the samples that hit it.
    places: Vec<(Site, Weight)>,
    index: HashMap<(Option<u32>, u64, Privilege, bool), usize>,
    head_start: Option<HeadStart>,
}

/// Which names to look up. A reader looks for the others in the files that it can find.
#[derive(Clone, Copy, Debug)]
pub struct Naming {
    /// Source lines and inline frames, which take most of the time.
    pub lines: bool,
    /// The kernel's names, for which it must print all of its symbols.
    pub kernel: bool,
}

/// The names of a recording, ready for its file.
#[derive(Default)]
pub struct Named {
    /// The names of the addresses hit.
    pub trailer: Trailer,
    /// How many samples have no name for the function that was running, if all were looked up.
    pub unnamed_samples: Option<u64>,
    /// Their weight, if there is one event.
    pub unnamed_weight: Option<Share>,
    /// The way to the code of those functions.
    pub hot: Option<HotCode>,
}

impl Transcript {
    pub(crate) fn new(header: Arc<Header>) -> Self {
        Self {
            quality: Quality::default(),
            time_range: None,
            kept_files: None,
            header,
            places: Vec::new(),
            index: HashMap::default(),
            head_start: None,
        }
    }

    pub(crate) fn name_early(&mut self) {
        self.head_start = Some(HeadStart::new(Namer::live(&self.header, &Options::live(true))));
    }

    pub(crate) fn stop_naming_early(&self) {
        self.head_start.iter().for_each(HeadStart::stop);
    }

    /// Takes in `samples`, each as its leaf among `sites`, its time and its period.
    pub(crate) fn add<'a>(
        &mut self,
        sites: impl ExactSizeIterator<Item = &'a Site>,
        samples: &[(u32, Option<u64>, u64)],
    ) {
        let mut hits = vec![Weight::default(); sites.len()];
        for &(leaf, time, period) in samples {
            hits[leaf as usize] += Weight { samples: 1, period };
            if let Some(time) = time {
                let (first, last) = self.time_range.unwrap_or((time, time));
                self.time_range = Some((first.min(time), last.max(time)));
            }
        }
        let known = self.places.len();
        for (site, hits) in sites.zip(hits) {
            let &Site::Code { ref image, offset, privilege, is_return, .. } = site else {
                continue;
            };
            let key = (image.as_ref().map(|image| image.key), offset, privilege, is_return);
            let index = *self.index.entry(key).or_insert_with(|| {
                self.places.push((site.clone(), Weight::default()));
                self.places.len() - 1
            });
            self.places[index].1 += hits;
        }
        if let Some(head_start) = &self.head_start {
            head_start.request(self.places[known..].iter().map(|(site, _)| site.clone()).collect());
        }
    }

    /// The `BUILD_ID` feature section, for the modules that were hit.
    pub fn build_id_table(&self) -> Vec<u8> {
        let mut namer = Namer::live(&self.header, &Options::live(false));
        namer.locate(self.places.iter().map(|(site, _)| site));
        namer.build_id_table()
    }

    /// Reads symbols and debug files. This is the slow part of ending a recording.
    pub fn name(&self, naming: Naming) -> Named {
        let is_wanted = |(site, _): &&(Site, Weight)| {
            naming.kernel || !matches!(site, Site::Code { privilege: Privilege::Kernel, .. })
        };
        let places = self.places.iter().filter(is_wanted);
        let mut namer = Namer::live(&self.header, &Options::live(naming.lines));
        namer.head_start = self.head_start.clone().filter(|_| naming.lines);
        let locations = namer.locate(places.clone().map(|(site, _)| site));
        let replaced = namer.locate_replaced_code();
        // Kept names have the detail that they were first looked up with.
        let kept_files = self.kept_files.clone().filter(|_| naming.lines);
        if let Some(kept_files) = &kept_files {
            kept_files.lend_to(&mut namer);
        }
        if in_own_pool(naming.lines, || namer.name_new_locations()).is_none() {
            return Named::default();
        }
        let last = locations.iter().map(|id| *replaced.get(id).unwrap_or(id));
        let hits: Vec<_> = last.zip(places.map(|&(_, hits)| hits)).collect();
        let unnamed = hits.iter().filter(|(id, _)| namer.code().locations[*id].unnamed.is_some());
        let unnamed: Weight = unnamed.map(|&(_, weight)| weight).sum();
        let all: Weight = hits.iter().map(|&(_, weight)| weight).sum();
        // Which samples are in ambiguous code depends on their times, which only a reader has.
        let is_ambiguous = |location: &Location| location.unnamed == Some(Unnamed::JitAmbiguous);
        let has_ambiguous_code = namer.code().locations.values().iter().any(is_ambiguous);
        let is_complete = locations.len() == self.places.len() && !has_ambiguous_code;
        let has_one_unit = self.header.events().len() == 1;
        let hits = hits.into_iter().map(|(id, weight)| (id, weight.samples)).collect();
        Named {
            trailer: namer.trailer(),
            unnamed_samples: is_complete.then_some(unnamed.samples),
            unnamed_weight: (is_complete && has_one_unit)
                .then_some(Share { part: unnamed.period, whole: all.period }),
            hot: Some(HotCode::new(namer, hits, kept_files)),
        }
    }
}
