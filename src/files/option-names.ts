import { JobDefinitionError } from "../domain/errors.ts";

const FILE = "allowNoFiles bufferSize schema itemsPerFile overwrite";
const TEXT = `${FILE} encoding maxRecordSize bom gzip`;
const FIELDS = "fields currency dateOrder decimalMark nulls trim";
const RECORDS = `${TEXT} ${FIELDS} types groupFrom headerRecord trailer ignore skipLines lineEnd`;

/** A format's reader and writer know the same names, so that one object can describe a file to both. */
const NAMES = {
  csv: `${RECORDS} header separator quote quoteAll columns verbatim`,
  "fixed width": `${RECORDS} recordLength unit`,
  regex: `${RECORDS} pattern recordStart linesPerRecord`,
  json: `${TEXT} at maxDepth numbersAsText`,
  "json lines": `${TEXT} maxDepth numbersAsText`,
  xml: `${TEXT} element root namespaces arrays allowNoRecords maxDepth`,
  xlsx: `${FILE} ${FIELDS} sheet range header columns maxExpansion maxRecordSize`,
  parquet: `${FILE} fields columns compression rowGroupSize binaryAsText maxPageSize`,
};

/** Job files run without a type check, and an option that is misspelt would otherwise just have no effect. */
export function checkOptionNames(format: keyof typeof NAMES, options: object | undefined): void {
  const known = NAMES[format].split(" ");
  const unknown = Object.keys(options ?? {}).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  throw new JobDefinitionError(
    `There is no option \`${unknown}\` for ${format}. There are: ${known.sort().join(", ")}.`,
  );
}
