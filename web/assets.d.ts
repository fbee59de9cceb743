// What build.js lets a module import besides code.

/** Where a copy of the file is served: `new URL(address, import.meta.url)`. */
declare module "*?url" {
  const address: string;
  export default address;
}

declare module "*?text" {
  const text: string;
  export default text;
}

declare module "*.css";
