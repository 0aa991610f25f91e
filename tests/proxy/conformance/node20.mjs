// The suite imports `fs.globSync`, which Node 20 lacks, and does not call it to test a server.
import fs from "node:fs";
import { register } from "node:module";

const asModule = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const withGlob = asModule(`export * from "node:fs"; export const globSync = undefined;`);

if (!fs.globSync) {
  register(asModule(`export const resolve = (name, context, next) =>
    next(name === "fs" && context.parentURL.includes("/conformance/dist/") ? ${JSON.stringify(withGlob)} : name, context);`));
}
