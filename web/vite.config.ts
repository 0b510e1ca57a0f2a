import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

const gateway = process.env.TALLYWORKS_URL ?? "http://127.0.0.1:7420";

export default defineConfig({
  plugins: [react()],
  resolve: { tsconfigPaths: true },
  build: {
    outDir: "../gateway/src/tallyworks/gateway/static",
    emptyOutDir: true,
    // The content security policy allows no font as a data URL.
    assetsInlineLimit: 0,
    license: { fileName: "licenses.md" },
    reportCompressedSize: false,
    chunkSizeWarningLimit: 700,
    rolldownOptions: { checks: { pluginTimings: false } },
  },
  server: {
    proxy: {
      // Without `changeOrigin: false` the gateway would take the page for another site's.
      "^/(graphql|cookie|sign-in|exports)": { target: gateway, ws: true, changeOrigin: false },
    },
  },
});
