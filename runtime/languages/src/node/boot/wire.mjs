// Marks a pack's defects, and keeps its prints off the wire.

/**
 * Runs before any of the pack's code, which lies under `ownRoot`.
 * @param {string} ownRoot
 * @param {string} packFolder
 */
export async function install(ownRoot, packFolder) {}
