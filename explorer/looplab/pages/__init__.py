"""Views in, files out: a page of HTML that needs no kernel and no network, or a drawing as SVG."""
