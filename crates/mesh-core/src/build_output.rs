//! Telling build output, which may go with a worktree, from an ignored file that may be someone's work.
//!
//! It goes by well-known names. A name that is missing here only keeps a worktree, so a doubtful one is left out.

const FOLDERS: [&str; 38] = [
    ".angular",
    ".build",
    ".bundle",
    ".cache",
    ".dart_tool",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".nyc_output",
    ".parcel-cache",
    ".pnpm-store",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".venv",
    ".vite",
    ".zig-cache",
    "CMakeFiles",
    "DerivedData",
    "Pods",
    "__pycache__",
    "_build",
    "bower_components",
    "build",
    "coverage",
    "dist",
    "dist-newstyle",
    "htmlcov",
    "node_modules",
    "obj",
    "target",
    "zig-out",
];
const FOLDER_ENDINGS: [&str; 2] = [".egg-info", ".dSYM"];

const FILES: [&str; 4] = [".DS_Store", ".coverage", ".eslintcache", "next-env.d.ts"];
const FILE_ENDINGS: [&str; 9] = [".a", ".class", ".dylib", ".o", ".pyc", ".pyo", ".rlib", ".so", ".tsbuildinfo"];

/// A folder with one of these files in it is a cache or a Python environment, whatever its name.
pub const FOLDER_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];

pub fn is_folder_name(name: &str) -> bool {
    FOLDERS.contains(&name) || FOLDER_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

pub fn is_file_name(name: &str) -> bool {
    FILES.contains(&name) || FILE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}
