//! Spins in main > Till::count > inner, which is inlined.
#[repr(C)]
struct Time(i64, i64);

extern "C" {
    fn clock_gettime(clock: i32, time: *mut Time) -> i32;
}

fn cpu_ms() -> i64 {
    let mut time = Time(0, 0);
    unsafe { clock_gettime(3, &mut time) };
    time.0 * 1000 + time.1 / 1000000
}

struct Till<T>(T);

#[inline(always)]
fn inner<T: Copy>(value: &T) {
    for _ in 0..200000 {
        unsafe { std::ptr::read_volatile(value) };
    }
}

impl<T: Copy> Till<T> {
    #[inline(never)]
    fn count(&self) {
        while cpu_ms() < 150 {
            inner(&self.0);
        }
    }
}

fn main() {
    Till([0u8; 2]).count();
    std::process::exit(0);
}
