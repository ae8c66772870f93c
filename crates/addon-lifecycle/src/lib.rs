//! Installs add-ons from Placements, chooses their configs and rolls changes out.
