import { pathToFileURL } from "node:url";
import { createJiti } from "jiti";

/** The job of that name in a file, or its default export. */
export async function loadJob(path, name) {
  const exported = await createJiti(import.meta.url).import(path);
  const job = name
    ? Object.values(exported)
        .flat()
        .find((each) => each.name === name && each.steps)
    : exported.default;
  return { ...job, module: pathToFileURL(path).href };
}
