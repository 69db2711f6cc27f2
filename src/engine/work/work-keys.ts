import { createHash } from "node:crypto";
import { createReadStream, existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { instanceKey, PARENT, RUN_ID, SCHEDULED_TIME, type JobParameter } from "../../domain/job-parameters.ts";
import { isRemote, isWebAddress, placeOf as placeOfUrl } from "../../stores/paths.ts";
import { decode, encode } from "../../values/codec.ts";
import { isPlainObject } from "../../values/value-kinds.ts";

/** The parameters that say what is to be done: those that identify, less those that say who launched it. */
export function workParameters(parameters: readonly JobParameter[]): JobParameter[] {
  return parameters
    .filter(({ name, identifying }) => identifying && name !== PARENT && name !== SCHEDULED_TIME)
    .map((each) => (each.name === RUN_ID && /^[1-9]\d*$/.test(each.text) ? { ...each, type: "number" } : each));
}

const DATE = /(?<!\d)((?:19|20)\d\d)[-/._]?(0[1-9]|1[0-2])(?:[-/._]?([0-3]\d)|(?!\d))/g;
const PERIOD = new RegExp(`^${DATE.source}(T00:00:00.000Z)?$`);

/** Whether a parameter is a day or a month, and nothing else. */
export function isPeriod({ text }: JobParameter): boolean {
  return PERIOD.test(text);
}

/** The days and months that some parameters hold, in ISO form. */
export function daysIn(parameters: readonly Pick<JobParameter, "text">[]): string[] {
  return parameters.flatMap(({ text }) =>
    [...text.matchAll(DATE)].map((date) => date.slice(1).filter(Boolean).join("-")),
  );
}

/**
 * No schema says which texts are paths, and the answer must not change when a file is made or moved, or with the working
 * directory. So work has a key for each of these opinions, and two launches need agree in only one.
 */
const PATH_TESTS: readonly ((text: string) => boolean)[] = [
  () => false,
  existsSync,
  (text) => /[\\/]|\.[a-z]\w*$/i.test(text) || existsSync(text),
  () => true,
];

/** The keys under which the work that some parameters ask for is known. */
export function workKeys(parameters: readonly JobParameter[]): string[] {
  const work = workParameters(parameters);
  const keys = PATH_TESTS.map((isPath) =>
    instanceKey(work.map((each) => mapTexts(each, (text) => (isPath(text) ? placeOf(text) : text)))),
  );
  return [...new Set([...keys, ...keysWithoutCredentials(work)])];
}

/** How S3, Google Cloud Storage and Azure sign the address of one file. Any other token may stand for a customer. */
const SIGNED = /[?&](x-amz-signature|x-goog-signature|awsaccesskeyid)=|^(?=.*[?&]sv=).*[?&]sig=/i;

/** A remote file is the same one whatever password or signature opens it. */
function keysWithoutCredentials(work: readonly JobParameter[]): string[] {
  const bare = work.map((each): JobParameter => {
    const { name, identifying, type, text, hiddenText: url = text } = each;
    const isFileUrl = type === "redacted" && (/^sftp:/i.test(url) || (isWebAddress(url) && SIGNED.test(url)));
    return isFileUrl ? { name, identifying, type: "string", text: placeOfUrl(url) } : each;
  });
  return bare.some((each, at) => each !== work[at]) ? workKeys(bare) : [];
}

/**
 * `given`, spelt as an earlier launch in `directory` spelt it, if that leads to the same place from here. A job may have
 * put that spelling into rows and names, and must go on with it.
 */
export function speltAs(given: JobParameter, earlier: JobParameter, directory: string): JobParameter {
  const place = (parameter: JobParameter): string => mapTexts(parameter, placeOf).text;
  const fromThere = mapTexts(earlier, (text) => resolve(directory, text));
  return [earlier, fromThere].find((each) => each.type === given.type && place(each) === place(given)) ?? given;
}

function mapTexts(parameter: JobParameter, change: (text: string) => string): JobParameter {
  const within = (value: unknown): unknown => {
    if (typeof value === "string") return change(value);
    if (Array.isArray(value)) return value.map(within);
    if (!isPlainObject(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, within(each)]));
  };
  const { type, text } = parameter;
  if (type === "string") return { ...parameter, text: change(text) };
  return type === "encoded" ? { ...parameter, text: encode(within(decode(text))) } : parameter;
}

/** Whether a text names a file that is here, or has the looks of one in a store. */
export function namesFile(text: string): boolean {
  return /^(s3|sftp):\/\/[^/]+\/[^*?]*\.[a-z]\w*$/i.test(text) || isFile(text);
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}

/** The parameters that name a file here, and named one with other content for a launch in `directory`. */
export async function namesakes(parameters: readonly JobParameter[], directory: string): Promise<string[]> {
  const found: string[] = [];
  for (const { text } of workParameters(parameters)) {
    const there = resolve(directory, text);
    if (!isFile(text) || !isFile(there) || realPath(text) === realPath(there)) continue;
    if ((await digestOf(text)) !== (await digestOf(there))) found.push(`"${text}", which then meant ${there},`);
  }
  return found;
}

async function digestOf(path: string): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(path), hash);
  return hash.digest("hex");
}

const LONGEST_PATH = 4096;

/** Where a text leads if it is taken for a path. */
function placeOf(text: string): string {
  if (text.startsWith("file:///") && !text.includes("%")) return realPath(fileURLToPath(text));
  if (isRemote(text)) return urlPlaceOf(text);
  if (text === "" || text.length > LONGEST_PATH) return text;
  // As a prefix or a route, "a/" is not "a".
  return realPath(text) + (text.endsWith("/") && !existsSync(text) ? sep : "");
}

/** All of a web address after its host counts, and so does all of a URL that no built-in store reads. */
function urlPlaceOf(url: string): string {
  if (/^(s3|sftp):/i.test(url)) return placeOfUrl(url);
  return url.replace(/^https:\/\/[^/?#@]*(?=[/?#]|$)/i, placeOfUrl);
}

/** Follows the links in as much of a path as exists. */
function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    const parent = dirname(path);
    return parent === path ? path : join(realPath(parent), basename(path));
  }
}
