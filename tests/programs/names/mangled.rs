mod shapes {
    #[inline(always)]
    fn count() {
        for step in 0..60_000_000_u64 {
            std::hint::black_box(step);
        }
    }

    #[inline(never)]
    pub fn total() {
        count();
    }
}

fn main() {
    shapes::total();
}
