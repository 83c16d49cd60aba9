//! Renewing a lease while its holder works.
