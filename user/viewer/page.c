#include "viewer/page.h"

__asm__(".pushsection .rodata\n"
	".globl viewer_page\n"
	".hidden viewer_page\n"
	"viewer_page: .incbin \"" VIEWER_PAGE "\"\n"
	".byte 0\n"
	".popsection");
