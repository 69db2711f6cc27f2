/** The text of each file of the built dashboard, by its path. They are a module, so that they go along into a bundle. */
export const files: ReadonlyMap<string, string>;
