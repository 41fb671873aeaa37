/* The viewer's markup, style and script. The profile's parts follow it: see formats/html_part.h. */
#pragma once

extern const char viewer_page[] __attribute__((visibility("hidden")));

#define VIEWER_PAGE_END "</body>\n</html>\n"
