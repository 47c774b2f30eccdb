/** The build makes this module from every feature's `page/section.tsx`. */
declare module "page:sections" {
  const parts: readonly (
    | import("../../../owner/page/section.js").Section
    | import("../../../owner/page/section.js").Door
  )[];
  export default parts;
}
