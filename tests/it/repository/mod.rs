//! The project itself: the layout of its source, its generated pages, and its packages.

mod layout;
mod packaging;
mod reference_pages;
mod system_names;
