import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { getMimeType } from "hono/utils/mime";
import { ownPackage } from "../runtime/own-package.ts";

/** A file of the built dashboard. The path is only ever compared with the folder's listing. */
export async function dashboardFile(path: string): Promise<Response | undefined> {
  const { dashboard } = ownPackage();
  const name = (await readdir(dashboard)).find((each) => `/${each}` === (path === "/" ? "/index.html" : path));
  if (name === undefined) return undefined;
  const type = getMimeType(name) ?? "application/octet-stream";
  return new Response(await readFile(join(dashboard, name)), { headers: { "content-type": type } });
}
